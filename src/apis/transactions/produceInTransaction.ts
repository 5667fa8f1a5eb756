/**
 * What Produce does for transactional batches. Those that begin a transaction in their partition wait for the
 * coordinator, parked, and the rest of their run waits behind them so that nothing overtakes.
 */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { type Produce, PRODUCE_BY_ID_SINCE } from "../../schema/messages/Produce.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { type Partition, Topics } from "../../services/log/Topics.ts"
import type { Parked } from "../../services/network/Router.ts"
import type { Answer, Call, Serve } from "../Endpoint.ts"
import { isRefusal, partitionOf, topicById, topicByName } from "../findPartition.ts"
import { parkWhole } from "../parkWhole.ts"
import { makeGetPermits, needsPermit, type Permit, type PermitNeeds } from "./permits.ts"

type Request = RequestOf<typeof Produce>
type Outcome = Answer<typeof Produce> | Parked<Answer<typeof Produce>>

/** Appends a request's batches. It is told, for each partition, what the coordinator said. */
export type Store = (
  request: Request,
  call: Call,
  permitOf?: (partition: Partition) => Permit | undefined
) => Effect.Effect<Outcome>

/** The copies of all batches that wait for a coordinator. Past it, a producer is told to try again. */
export const WAITING_BYTES_MAX = 128 * 2 ** 20
const ABORTABLE_SINCE = 11
const ADDS_SINCE = 12

const NO_ID = refusal(ErrorCode.TransactionalIdAuthorizationFailed, "A transactional batch needs a transactional id")
const MANY_PRODUCERS = refusal(
  ErrorCode.InvalidProducerIdMapping,
  "A request's batches must be of one producer and epoch"
)
/** Every producer retries this code, and none looks for a new leader because of it. */
const tryAgain = (reason: string | null): Refusal => refusal(ErrorCode.NotEnoughReplicas, reason)

const forProducer = (why: Refusal, version: number): Refusal => {
  switch (why.errorCode) {
    case ErrorCode.ProducerFenced:
      return { ...why, errorCode: ErrorCode.InvalidProducerEpoch }
    case ErrorCode.TransactionAbortable:
      return version >= ABORTABLE_SINCE ? why : { ...why, errorCode: ErrorCode.InvalidTxnState }
    case ErrorCode.ConcurrentTransactions:
      return version >= ADDS_SINCE ? why : tryAgain(why.errorMessage)
    case ErrorCode.CoordinatorLoadInProgress:
    case ErrorCode.CoordinatorNotAvailable:
    case ErrorCode.NotCoordinator:
      return tryAgain(why.errorMessage)
    default:
      return why
  }
}

const holdsTransactionalBatch = (records: Uint8Array | null): records is Uint8Array =>
  records !== null && records.length >= BatchHeader.HEADER_BYTES && BatchHeader.magic(records) === BatchHeader.MAGIC
  && BatchHeader.isTransactional(records) && BatchHeader.producerId(records) >= 0

const hasTransactionalBatch = ({ topicData }: Request): boolean => {
  for (const { partitionData } of topicData) {
    for (const { records } of partitionData) if (holdsTransactionalBatch(records)) return true
  }
  return false
}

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

export const withTransactions = Effect.fnUntraced(function*(
  store: Store
): Effect.fn.Return<Serve<typeof Produce>, never, Topics | PermitNeeds> {
  const [topics, getPermits] = yield* Effect.all([Topics, makeGetPermits])
  /** The Scopes of the runs in which a request waits. A run's parked requests are answered one after another. */
  const waitingRuns = new WeakSet<Scope.Scope>()
  let waitingBytes = 0

  const batchesOf = ({ topicData }: Request, version: number) =>
    topicData.flatMap(({ name, partitionData, topicId }) => {
      const topic = version >= PRODUCE_BY_ID_SINCE ? topicById(topics, topicId) : topicByName(topics, name)
      return partitionData.flatMap(({ index, records }) => {
        const partition = partitionOf(topic, index)
        if (isRefusal(partition) || partition.topic.isInternal || !holdsTransactionalBatch(records)) return []
        return [{
          partition,
          producerId: BatchHeader.producerId(records),
          producerEpoch: BatchHeader.producerEpoch(records)
        }]
      })
    })

  const serve = Effect.fnUntraced(function*(request: Request, call: Call) {
    const { transactionalId } = request
    if (transactionalId === null) return yield* store(request, call, () => NO_ID)
    const batches = batchesOf(request, call.version)
    if (batches.length === 0) return yield* store(request, call)
    const [{ producerEpoch, producerId }] = batches
    if (batches.some((each) => each.producerId !== producerId || each.producerEpoch !== producerEpoch)) {
      return yield* store(request, call, () => MANY_PRODUCERS)
    }
    const partitions = batches.map(({ partition }) => partition)
    if (!waitingRuns.has(call.scope) && !partitions.some((each) => needsPermit(each, producerId, producerEpoch))) {
      return yield* store(request, call)
    }

    const bytes = sizeOf(request)
    if (waitingBytes > 0 && waitingBytes + bytes > WAITING_BYTES_MAX) {
      return yield* store(request, call, () => tryAgain("Too many batches are waiting for the transaction coordinator"))
    }
    waitingRuns.add(call.scope)
    waitingBytes += bytes
    yield* Scope.addFinalizer(call.scope, Effect.sync(() => waitingBytes -= bytes))
    const kept = detached(request)
    return parkWhole(Effect.gen(function*() {
      const permits = yield* getPermits(
        { transactionalId, producerId, producerEpoch },
        partitions,
        call.version >= ADDS_SINCE
      )
      return yield* store(kept, call, (partition) => {
        const permit = permits.get(partition)
        return permit !== undefined && isRefusal(permit) ? forProducer(permit, call.version) : permit
      })
    }))
  })

  return (request, call) => hasTransactionalBatch(request) ? serve(request, call) : store(request, call)
})
