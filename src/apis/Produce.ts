/** Produce 3–13. Partitions fail one by one, by Kafka's order of checks. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import { CodecId } from "../compression/Compression.ts"
import { appendsAtOnce } from "../log/SegmentedLog.ts"
import { admitBatch, earlyRefusal, type RecordError, sizeRefusal } from "../log/state/admitBatch.ts"
import { type Answer, type Call, mapAnswer, type Serve } from "../requests/Call.ts"
import { define } from "../requests/Definition.ts"
import { DENIED, type Guard, type Verdict } from "../requests/Guard.ts"
import { type ByteQuota, isOverdrawn } from "../requests/metered.ts"
import { answered, type Enveloped } from "../requests/parking.ts"
import { isRefusal, openTogether, partitionOf, topicById, topicByName } from "../requests/partitions.ts"
import { hasTransactionalBatch, makeProduceInTransaction } from "../requests/produce/produceInTransaction.ts"
import { makeWaitingRoom, recordBytesOf, type Store, tryAgain } from "../requests/produce/waitingProduce.ts"
import { type Choice, type Refuse, vetoPlainly } from "../requests/refuse.ts"
import { makeRationedLog } from "../runtime/rationedLog.ts"
import { pace, SLICE_COST, spend } from "../runtime/turns.ts"
import { Produce, PRODUCE_BY_ID_SINCE } from "../schema/messages/records.ts"
import { codecId, HEADER_BYTES, isTransactional } from "../schema/records/BatchHeader.ts"
import type { Inspection } from "../schema/records/inspectBatch.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode, errorName, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { BatchWork } from "../services/BatchWork.ts"
import { Cluster } from "../services/Cluster.ts"
import type { PartitionLog } from "../services/LogStore.ts"
import { parked } from "../services/Router.ts"
import { type Appended, type Partition, Topics } from "../services/Topics.ts"
import type { Permit } from "../transactions/ask.ts"

type Request = RequestOf<typeof Produce>
type TopicData = Request["topicData"][number]
type Response = ResponseOf<typeof Produce>
type Result = Response["responses"][number]["partitionResponses"][number]

interface Stored {
  readonly partition: Partition
  readonly appended: Appended
  readonly logAppendTimeMs: number | undefined
}

/** A batch that is written, and whose acknowledgement waits for its commit. */
interface Uncommitted {
  readonly partition: Partition
  readonly log: PartitionLog
  readonly endOffset: number
  /** Where its result stands, to be replaced if the commit fails. */
  readonly results: Array<Result>
  readonly position: number
}

const Acks = { None: 0, Leader: 1, All: -1 }

/** A wider request gives way as it goes. */
const BATCHES_ON_HANDLER_MAX = 128
const APPEND_COST = 40
/** It makes a folder and files. Many narrow requests can bring as many as a wide one, so none is exempt from the line. */
const FIRST_WRITE_COST = 500

const isUnwritten = (partition: Partition | Refusal): boolean =>
  !isRefusal(partition) && partition.openedLog?.endOffset === 0

const mayNeedRecoding = ({ topic }: Partition, records: Uint8Array | null): boolean => {
  const codec = topic.settings["compression.type"]
  return codec !== "producer" && records !== null && records.length >= HEADER_BYTES
    && CodecId[codec] !== codecId(records)
}

const refused = (index: number, why: Refusal & { readonly recordErrors?: ReadonlyArray<RecordError> }): Result => ({
  index,
  errorCode: why.errorCode,
  errorMessage: why.errorMessage,
  recordErrors: why.recordErrors
})

const requestRefusal = (partition: Partition, inspection: Inspection, acks: number): Refusal | undefined => {
  if (acks < Acks.All || acks > Acks.Leader) return earlyRefusal(inspection) ?? refusal(ErrorCode.InvalidRequiredAcks)
  if (!partition.topic.isInternal) return earlyRefusal(inspection)
  return earlyRefusal(inspection) ?? refusal(ErrorCode.InvalidTopic, "Clients may not write to an internal topic")
}

/** With no response to carry an error, closing the connection is the only way to tell the producer. */
const closing = (why: string) => ({ _tag: "Close", reason: `a Produce with acks=0 ${why}` }) as const

const deniedWithoutAcks = () => closing("was denied")

const withoutAcks = ({ responses }: Response): Answer<typeof Produce> => {
  const failed = responses.flatMap((topic) => topic.partitionResponses).find(({ errorCode }) => errorCode !== undefined)
  return failed === undefined
    ? { _tag: "NoOp" }
    : closing(`failed with error code ${failed.errorCode}`)
}

const onceCommitted = Effect.fnUntraced(function*(response: Response, uncommitted: ReadonlyArray<Uncommitted>) {
  for (const { endOffset, log, partition, position, results } of uncommitted) {
    if (log.highWatermark >= endOffset) continue
    const outcome = yield* Effect.result(partition.committed({ log, endOffset }))
    if (outcome._tag === "Failure") results[position] = refused(results[position].index, outcome.failure)
  }
  return response
})

const refuseAll = ({ topicData }: Request, why: Omit<Result, "index">): Response => ({
  responses: topicData.map(({ name, partitionData, topicId }) => ({
    name,
    topicId,
    partitionResponses: partitionData.map(({ index }) => ({ index, ...why }))
  }))
})

const refuse: Refuse<typeof Produce> = (request, errorCode) => refuseAll(request, { errorCode })

/** Inspections go by position, so those of a topic that is taken out must go with it. */
const keptOf = (
  inspections: ReadonlyArray<Inspection>,
  { topicData }: Request,
  keep: (topic: TopicData) => boolean
) => {
  const isKept = topicData.flatMap((topic) => topic.partitionData.map(() => keep(topic)))
  return inspections.filter((_, at) => isKept[at])
}

const claimsTransaction = ({ partitionData }: TopicData): boolean =>
  partitionData.some(({ records }) => records !== null && records.length >= HEADER_BYTES && isTransactional(records))

const guard: Guard<typeof Produce> = (request, gate) => {
  const { acks, topicData, transactionalId } = request
  const told = (verdict: Verdict<typeof Produce>): Verdict<typeof Produce> =>
    acks === Acks.None ? Effect.map(verdict, (served) => mapAnswer(served, deniedWithoutAcks)) : verdict
  const mayTransact = transactionalId === null
    ? !topicData.some(claimsTransaction)
    : gate.rights.may("Write", "TransactionalId", transactionalId)
  if (!mayTransact) return told(gate.refuse(request, DENIED.TransactionalId))
  const allowed = new Set(topicData.filter((topic) => gate.mayOnTopic("Write", topic)))
  if (allowed.size === topicData.length) return gate.pass(request)

  const isAllowed = (topic: TopicData): boolean => allowed.has(topic)
  const call = { ...gate.call, inspections: keptOf(gate.call.inspections, request, isAllowed) }
  return told(gate.passAllowed(request, "topicData", DENIED.Topic, isAllowed, (rest) => gate.pass(rest, call)))
}

const withOnly = (request: Enveloped<typeof Produce>, keep: Choice): Enveloped<typeof Produce> => ({
  ...request,
  body: { ...request.body, topicData: request.body.topicData.filter(keep) },
  inspections: keptOf(request.inspections ?? [], request.body, keep)
})

const byteQuota: ByteQuota<typeof Produce> = {
  key: "producer_byte_rate",
  admit: (request, bytes, route) => {
    if (isOverdrawn(bytes)) {
      return request.body.acks === Acks.None
        ? Effect.succeed(closing("was far over its quota"))
        : answered(request, refuseAll(request.body, tryAgain("Far over producer_byte_rate")))
    }
    bytes.charge(recordBytesOf(request.body))
    return route(request)
  }
}

export default define(Produce, {
  guard,
  refuse,
  veto: (request, veto) => {
    const outcome = vetoPlainly(refuse, request, veto, withOnly)
    return request.body.acks === Acks.None ? Effect.as(outcome, closing("was refused")) : outcome
  },
  byteQuota,
  // It must first take its batches out of their frame.
  parksItself: true,
  serve: Effect.gen(function*() {
    const topics = yield* Topics
    const { acksOneAwaitsCommit, opensAtOnceMax } = (yield* Cluster).traits
    const awaitsCommit = (acks: number): boolean => acks === Acks.All || (acks === Acks.Leader && acksOneAwaitsCommit)
    const clock = yield* Clock.Clock
    const work = yield* BatchWork
    const warn = yield* makeRationedLog

    const recode = (partition: Partition, batch: Uint8Array, to: number, { expandedBytes }: Inspection) =>
      Effect.flatMap(work.run({ _tag: "Recode", batch, codecId: to }, expandedBytes), (recoded) => {
        const tooLarge = sizeRefusal(recoded, partition.topic.settings)
        // A request may hold thousands of small batches, which are recompressed on this thread.
        return Effect.andThen(
          spend(SLICE_COST),
          tooLarge === undefined ? Effect.succeed(recoded) : Effect.fail(tooLarge)
        )
      })

    const append = (
      partition: Partition | Refusal,
      records: Uint8Array | null,
      inspection: Inspection,
      acks: number,
      permit: Permit | undefined
    ): Effect.Effect<Stored | Refusal> => {
      if (isRefusal(partition)) return Effect.succeed(partition)
      if (permit !== undefined && isRefusal(permit)) return Effect.succeed(permit)
      const admitted = requestRefusal(partition, inspection, acks)
        ?? admitBatch(records, inspection, partition.topic.settings, clock.currentTimeMillisUnsafe())
      if (admitted._tag === "Refusal") return Effect.succeed(admitted)
      const { batch, recodeTo } = admitted
      const appending = recodeTo === undefined
        ? partition.append(batch, permit)
        : Effect.flatMap(recode(partition, batch, recodeTo, inspection), (recoded) => partition.append(recoded, permit))
      return Effect.match(appending, {
        onFailure: identity,
        onSuccess: (appended) => ({
          partition,
          appended,
          // For a duplicate, the time of the append is the original's.
          logAppendTimeMs: admitted.logAppendTimeMs < 0 ? undefined : appended.maxTimestamp
        })
      })
    }

    /** For a request's first refusal only: a line quotes names of any length, and a request may hold 250,000 batches. */
    const explain = (topic: string, partition: number, why: Refusal, { client, clientId }: Call) =>
      Effect.annotateLogs(
        warn(
          `Refused a batch for ${topic}-${partition} from client ${
            JSON.stringify(clientId)
          } at ${client.remoteAddress}: `
            + `${errorName(why.errorCode)}. ${why.errorMessage ?? ""}`.trim()
        ),
        { event: "batch_refused", topic, partition, clientId }
      )

    const store: Store = Effect.fnUntraced(function*({ acks, topicData }, call, permitOf, isPaced) {
      const { inspections, version } = call
      const responses: Array<Response["responses"][number]> = []
      const uncommitted: Array<Uncommitted> = []
      let batchCount = 0
      let refusalCount = 0

      for (const { name, partitionData, topicId } of topicData) {
        const isById = version >= PRODUCE_BY_ID_SINCE
        const topic = isById ? topicById(topics, topicId) : topicByName(topics, name)
        const results: Array<Result> = []
        for (const { index, records } of partitionData) {
          const target = partitionOf(topic, index)
          const permit = permitOf === undefined || isRefusal(target) ? undefined : permitOf(target)
          if (isPaced) yield* isUnwritten(target) ? spend(FIRST_WRITE_COST) : pace(APPEND_COST)
          const outcome = yield* append(target, records, inspections[batchCount++], acks, permit)
          if (isRefusal(outcome)) {
            // Every move of a partition brings these, and they would crowd out the warnings that matter.
            if (outcome.errorCode !== ErrorCode.NotLeaderOrFollower && refusalCount++ === 0) {
              yield* explain(isRefusal(topic) ? name || topicId : topic.name, index, outcome, call)
            }
            results.push(refused(index, outcome))
            continue
          }
          const { appended: { baseOffset, endOffset, log }, logAppendTimeMs, partition } = outcome
          // Whatever its acks, a transaction's data is synced before its producer can ask for the outcome.
          if (log.highWatermark < endOffset && (awaitsCommit(acks) || isTransactional(records!))) {
            uncommitted.push({ partition, log, endOffset, results, position: results.length })
          }
          results.push({ index, baseOffset, logAppendTimeMs, logStartOffset: log.startOffset })
        }
        responses.push(isById ? { topicId, partitionResponses: results } : { name, partitionResponses: results })
      }

      const response: Response = { responses }
      const answerOf = acks === Acks.None ? withoutAcks : identity
      return uncommitted.length === 0
        ? answerOf(response)
        : parked(Effect.map(onceCommitted(response, uncommitted), answerOf))
    })

    const room = yield* makeWaitingRoom(store)

    /** Whether the request can be stored straight from its frame, with no wait. */
    const isReady = ({ topicData }: Request, call: Call): boolean => {
      if (call.inspections.length > BATCHES_ON_HANDLER_MAX || room.holdsRunOf(call)) return false
      for (const { name, partitionData, topicId } of topicData) {
        const topic = call.version >= PRODUCE_BY_ID_SINCE ? topics.byId.get(topicId) : topics.byName.get(name)
        for (const { index, records } of partitionData) {
          const partition = topic?.partitions[index]
          if (partition === undefined) continue
          const log = partition.openedLedger?.log
          if (log === undefined || log.endOffset === 0 || !appendsAtOnce(log)) return false
          if (mayNeedRecoding(partition, records)) return false
        }
      }
      return true
    }

    const plainly: Serve<typeof Produce> = (request, call) => {
      if (isReady(request, call)) return store(request, call)
      const partitions = request.topicData.flatMap(({ name, partitionData, topicId }) => {
        const topic = call.version >= PRODUCE_BY_ID_SINCE ? topicById(topics, topicId) : topicByName(topics, name)
        return partitionData.map(({ index }) => partitionOf(topic, index))
      })
      const opening = Effect.suspend(() => openTogether(partitions, opensAtOnceMax))
      return room.enter(request, call, partitions, Effect.as(opening, undefined))
    }

    const inTransaction = yield* makeProduceInTransaction(store, plainly, room)
    return (request, call) => hasTransactionalBatch(request) ? inTransaction(request, call) : plainly(request, call)
  })
})
