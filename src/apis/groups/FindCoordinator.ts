/** FindCoordinator 0-6. This broker coordinates every group and transaction, and no share groups. */
import * as Effect from "effect/Effect"
import { FindCoordinator } from "../../schema/messages/groups/FindCoordinator.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { Settings } from "../../services/Settings.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { advertisedNode } from "../advertisedNode.ts"
import { endpoint } from "../Endpoint.ts"

const KeyType = { Group: 0, Transaction: 1 }
const KEY_LISTS_SINCE = 4
const NO_NODE = { nodeId: -1, host: "", port: -1 }

/** Not an error that clients retry, or a share consumer would wait for ever. */
const NOT_SERVED = refusal(
  ErrorCode.InvalidRequest,
  "This broker coordinates groups and transactions, but not share groups."
)

export const findCoordinatorEndpoint = endpoint(
  FindCoordinator,
  Effect.gen(function*() {
    const [groups, transactions, settings] = yield* Effect.all([GroupCoordinator, TransactionCoordinator, Settings])
    return Effect.fnUntraced(function*({ coordinatorKeys, keyType }, { client, version }) {
      const coordinator = { [KeyType.Group]: groups, [KeyType.Transaction]: transactions }[keyType]
      const found = yield* Effect.match(coordinator?.prepare ?? Effect.fail(NOT_SERVED), {
        onSuccess: () => ({ errorCode: ErrorCode.None, ...advertisedNode(settings.current, client) }),
        onFailure: ({ errorCode, errorMessage }) => ({ errorCode, errorMessage, ...NO_NODE })
      })
      return version < KEY_LISTS_SINCE ? found : { coordinators: coordinatorKeys.map((key) => ({ key, ...found })) }
    })
  })
)
