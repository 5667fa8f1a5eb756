/** FindCoordinator 0-6. This broker coordinates every group, and no transactions or share groups. */
import * as Effect from "effect/Effect"
import { FindCoordinator } from "../../schema/messages/groups/FindCoordinator.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { Settings } from "../../services/Settings.ts"
import { advertisedNode } from "../advertisedNode.ts"
import { endpoint } from "../Endpoint.ts"

const GROUP_KEY_TYPE = 0
const KEY_LISTS_SINCE = 4
const NO_NODE = { nodeId: -1, host: "", port: -1 }

/** Not an error that clients retry, or a transactional producer would wait for ever. */
const ONLY_GROUPS = refusal(
  ErrorCode.InvalidRequest,
  "This broker coordinates groups, but not transactions or share groups."
)

export const findCoordinatorEndpoint = endpoint(
  FindCoordinator,
  Effect.gen(function*() {
    const [coordinator, settings] = yield* Effect.all([GroupCoordinator, Settings])
    return Effect.fnUntraced(function*({ coordinatorKeys, keyType }, { client, version }) {
      const found = yield* Effect.match(keyType === GROUP_KEY_TYPE ? coordinator.prepare : Effect.fail(ONLY_GROUPS), {
        onSuccess: () => ({ errorCode: ErrorCode.None, ...advertisedNode(settings.current, client) }),
        onFailure: ({ errorCode, errorMessage }) => ({ errorCode, errorMessage, ...NO_NODE })
      })
      return version < KEY_LISTS_SINCE ? found : { coordinators: coordinatorKeys.map((key) => ({ key, ...found })) }
    })
  })
)
