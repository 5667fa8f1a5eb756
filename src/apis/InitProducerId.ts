/** InitProducerId 0–5, for idempotent producers. A transactional id is refused. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { InitProducerId } from "../schema/messages/InitProducerId.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Catalog } from "../services/log/Catalog.ts"
import { parked } from "../services/network/Router.ts"
import { endpoint } from "./Endpoint.ts"

/** Ids are reserved in blocks, so that most need no sync. A restart skips what is left of one. */
const BLOCK_IDS = 1000

export const initProducerId = endpoint(
  InitProducerId,
  Effect.gen(function*() {
    const catalog = yield* Catalog
    const oneAtATime = yield* Semaphore.make(1)
    let nextId = catalog.producerIdsReserved

    const newProducer = Effect.gen(function*() {
      if (nextId >= catalog.producerIdsReserved) {
        yield* catalog.commit([{ _tag: "ReserveProducerIds", upTo: nextId + BLOCK_IDS }])
      }
      return { producerId: nextId++, producerEpoch: 0 }
    }).pipe(
      Effect.uninterruptible,
      (reserve) => oneAtATime.withPermit(reserve),
      // Producers retry this code, which suits a full disk.
      Effect.orElseSucceed(() => ({ errorCode: ErrorCode.CoordinatorLoadInProgress }))
    )

    return ({ producerEpoch, producerId, transactionalId }) => {
      if (transactionalId === "" || (producerId === -1) !== (producerEpoch === -1)) {
        return Effect.succeed({ errorCode: ErrorCode.InvalidRequest })
      }
      return Effect.succeed(
        transactionalId === null ? parked(newProducer) : { errorCode: ErrorCode.UnsupportedVersion }
      )
    }
  })
)
