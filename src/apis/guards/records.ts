/** Who may write, read and delete records. */
import * as Effect from "effect/Effect"
import { type Answer, mapAnswer } from "../../requests/Call.ts"
import { DENIED, type Gate, type Guard, guard, guardedWithin, type Verdict } from "../../requests/Guard.ts"
import {
  DeleteRecords,
  DescribeProducers,
  Fetch,
  ListOffsets,
  OffsetForLeaderEpoch,
  Produce
} from "../../schema/messages/records.ts"
import { InitProducerId } from "../../schema/messages/transactions.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"

type TopicData = RequestOf<typeof Produce>["topicData"][number]

/** With no response to carry an error, closing the connection is the only way to tell the producer. */
const thenClose = (verdict: Verdict<typeof Produce>): Verdict<typeof Produce> =>
  Effect.map(
    verdict,
    (served) =>
      mapAnswer(served, (): Answer<typeof Produce> => ({ _tag: "Close", reason: "a Produce with acks=0 was denied" }))
  )

const hasTransactionalBatch = ({ partitionData }: TopicData): boolean =>
  partitionData.some(({ records }) =>
    records !== null && records.length >= BatchHeader.HEADER_BYTES && BatchHeader.isTransactional(records)
  )

const mayTransact = ({ topicData, transactionalId }: RequestOf<typeof Produce>, { rights }: Gate<typeof Produce>) =>
  transactionalId === null
    ? !topicData.some(hasTransactionalBatch)
    : rights.may("Write", "TransactionalId", transactionalId)

const produce = guard(Produce, (request, gate) => {
  const { acks, topicData } = request
  const told = (verdict: Verdict<typeof Produce>) => acks === 0 ? thenClose(verdict) : verdict
  if (!mayTransact(request, gate)) return told(gate.refuse(request, DENIED.TransactionalId))
  const allowed = new Set(topicData.filter((topic) => gate.mayOnTopic("Write", topic)))
  if (allowed.size === topicData.length) return gate.pass(request)

  const isKept = topicData.flatMap((topic) => topic.partitionData.map(() => allowed.has(topic)))
  const call = { ...gate.call, inspections: gate.call.inspections.filter((_, at) => isKept[at]) }
  return told(
    gate.passAllowed(request, "topicData", DENIED.Topic, (topic) => allowed.has(topic), (rest) => gate.pass(rest, call))
  )
})

export const recordGuards: ReadonlyArray<Guard> = [
  produce,
  guardedWithin(Fetch),

  guard(InitProducerId, (request, gate) => {
    const { rights } = gate
    const { transactionalId } = request
    if (transactionalId !== null) {
      return rights.may("Write", "TransactionalId", transactionalId)
        ? gate.pass(request)
        : gate.refuse(request, DENIED.TransactionalId)
    }
    return rights.hasOnSome("Write", "Topic") || rights.may("IdempotentWrite", "Cluster")
      ? gate.pass(request)
      : gate.refuse(request, DENIED.Cluster)
  }),

  guard(
    ListOffsets,
    (request, gate) => gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Describe", topic))
  ),

  guard(OffsetForLeaderEpoch, (request, gate) =>
    gate.rights.has("ClusterAction", "Cluster")
      ? gate.pass(request)
      : gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Describe", topic))),

  guard(
    DeleteRecords,
    (request, gate) => gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Delete", topic))
  ),

  guard(
    DescribeProducers,
    (request, gate) => gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Read", topic))
  )
]
