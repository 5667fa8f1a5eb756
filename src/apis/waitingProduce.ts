/**
 * A Produce that must wait before it can append: for a transaction's coordinator, or for a cluster to open its logs. It
 * is parked, and the rest of its run waits behind it so that nothing overtakes.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Produce } from "../schema/messages/Produce.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../schema/wire/Refusal.ts"
import type { Partition } from "../services/log/Topics.ts"
import type { Call, Served } from "./Endpoint.ts"
import { parkWhole } from "./parkWhole.ts"
import type { Permit } from "./transactions/permits.ts"

type Request = RequestOf<typeof Produce>
type Outcome = Effect.Effect<Served<typeof Produce>>

/** What the coordinator said of each partition, or why the request is refused there. */
export type PermitOf = (partition: Partition) => Permit | undefined

/** Appends a request's batches. */
export type Store = (request: Request, call: Call, permitOf?: PermitOf) => Outcome

export interface WaitingRoom {
  readonly holdsRunOf: (call: Call) => boolean
  /** Stores the request after those before it in its run, and after `preparing`. */
  readonly enter: (request: Request, call: Call, preparing: Effect.Effect<PermitOf | undefined>) => Outcome
}

/** The copies of all batches that wait. Past it, a producer is told to try again. */
export const WAITING_BYTES_MAX = 128 * 2 ** 20

/** Every producer retries this code, and none looks for a new leader because of it. */
export const tryAgain = (reason: string | null): Refusal => refusal(ErrorCode.NotEnoughReplicas, reason)

const detached = (request: Request): Request => ({
  ...request,
  topicData: request.topicData.map((topic) => ({
    ...topic,
    partitionData: topic.partitionData.map(({ index, records }) => ({
      index,
      records: records && new Uint8Array(records)
    }))
  }))
})

const sizeOf = ({ topicData }: Request): number =>
  topicData.flatMap(({ partitionData }) => partitionData).reduce((sum, { records }) => sum + (records?.length ?? 0), 0)

export const makeWaitingRoom = (store: Store): WaitingRoom => {
  /** By the Scope of its run. It ends with its appends, so the next need not wait for their commit. */
  const lastOf = new WeakMap<Scope.Scope, Fiber.Fiber<unknown>>()
  let waitingBytes = 0

  const enter: WaitingRoom["enter"] = Effect.fnUntraced(function*(request, call, preparing) {
    const bytes = sizeOf(request)
    if (waitingBytes > 0 && waitingBytes + bytes > WAITING_BYTES_MAX) {
      return yield* store(request, call, () => tryAgain("Too many batches are waiting to be written"))
    }
    waitingBytes += bytes
    yield* Scope.addFinalizer(call.scope, Effect.sync(() => waitingBytes -= bytes))
    const [kept, before] = [detached(request), lastOf.get(call.scope)]
    const storing = (before === undefined ? preparing : Effect.andThen(Fiber.await(before), preparing)).pipe(
      Effect.flatMap((permitOf) => store(kept, call, permitOf))
    )
    const fiber = yield* Effect.forkIn(storing, call.scope, { startImmediately: true })
    lastOf.set(call.scope, fiber)
    return parkWhole(Fiber.join(fiber))
  })

  return { holdsRunOf: ({ scope }) => lastOf.has(scope), enter }
}
