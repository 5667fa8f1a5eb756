/** InitProducerId 0–5, without two-phase commit. With no transactional id, the producer always gets a new id. */
import * as Effect from "effect/Effect"
import { initProducer } from "../core/transactions/init.ts"
import { InitProducerId } from "../schema/messages/InitProducerId.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { parked } from "../services/network/Router.ts"
import { TransactionCoordinator } from "../services/transactions/TransactionCoordinator.ts"
import { endpoint } from "./Endpoint.ts"
import { ask, codeFor } from "./transactions/ask.ts"

const FENCED_SINCE = 4

export const initProducerId = endpoint(
  InitProducerId,
  TransactionCoordinator.useSync((coordinator) => {
    const init = Effect.fnUntraced(function*({ transactionalId, ...request }: RequestOf<typeof InitProducerId>) {
      const producerId = yield* coordinator.newProducerId
      return transactionalId === null
        ? { producerId, producerEpoch: 0 }
        : yield* ask(
          coordinator,
          transactionalId,
          (shard) => initProducer(shard, { ...request, transactionalId }, producerId)
        )
    })

    return (request, { version }) => {
      if (request.transactionalId === "" || (request.producerId === -1) !== (request.producerEpoch === -1)) {
        return Effect.succeed({ errorCode: ErrorCode.InvalidRequest })
      }
      return Effect.succeed(
        parked(
          Effect.catch(init(request), (why) => Effect.succeed({ errorCode: codeFor(why, version >= FENCED_SINCE) }))
        )
      )
    }
  })
)
