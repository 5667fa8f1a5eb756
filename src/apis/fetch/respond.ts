/** Words a pass as a response, and notes in the session what the consumer now knows. */
import { type Steps } from "../../core/Steps.ts"
import type { Fetch } from "../../schema/messages/Fetch.ts"
import { byteLengthOf } from "../../schema/Slice.ts"
import type { ResponseOf } from "../../schema/wire/Api.ts"
import { type Fetching, NO_SESSION } from "./FetchSessions.ts"
import type { Interest, TopicRef } from "./Interest.ts"
import { isOutdated, type Pass, type Read, readableEnd, type Unread } from "./readPartitions.ts"

type Response = ResponseOf<typeof Fetch>
type PartitionData = NonNullable<Response["responses"]>[number]["partitions"][number]

const hasNews = ({ highWatermark, ledger, slices, stableOffset, wanted }: Read): boolean =>
  slices.length > 0 || highWatermark !== wanted.toldHighWatermark || stableOffset !== wanted.toldStableOffset ||
  ledger.log.startOffset !== wanted.toldStartOffset

const partitionData = (result: Read | Unread, isCommittedOnly: boolean): PartitionData =>
  "errorCode" in result ? { partitionIndex: result.wanted.index, errorCode: result.errorCode } : {
    partitionIndex: result.wanted.index,
    highWatermark: result.highWatermark,
    lastStableOffset: result.stableOffset,
    logStartOffset: result.ledger.log.startOffset,
    abortedTransactions: isCommittedOnly ? result.aborts : null,
    records: result.slices
  }

const remember = (interest: Interest, result: Read | Unread, isCommittedOnly: boolean): void => {
  const { wanted } = result
  wanted.toldHighWatermark = "errorCode" in result ? -1 : result.highWatermark
  if ("errorCode" in result || !interest.due.has(wanted)) return
  const { ledger, partition, slices } = result
  wanted.toldStableOffset = result.stableOffset
  wanted.toldStartOffset = ledger.log.startOffset
  interest.watch(wanted, partition)
  const isQuiet = wanted.fetchOffset >= readableEnd(ledger, isCommittedOnly) && !isOutdated(result)
  if (isQuiet || slices.length > 0) interest.due.delete(wanted)
  // One that was served goes to the back, so that a busy partition cannot starve the others.
  if (slices.length > 0) interest.due.add(wanted)
}

export function* responding(
  { interest, isIncremental, sessionId }: Fetching,
  pass: Pass,
  isCommittedOnly: boolean
): Steps<Response> {
  const responses: Array<TopicRef & { readonly partitions: Array<PartitionData> }> = []
  for (const result of pass.results) {
    if (!isIncremental || "errorCode" in result || hasNews(result)) {
      const { topic, topicId } = result.wanted
      const last = responses.at(-1)
      const data = partitionData(result, isCommittedOnly)
      if (last?.topic === topic && last.topicId === topicId) last.partitions.push(data)
      else responses.push({ topic, topicId, partitions: [data] })
    }
    if ("slices" in result) result.partition.traffic.bytesOutTotal += byteLengthOf(result.slices)
    if (sessionId !== NO_SESSION) remember(interest, result, isCommittedOnly)
    yield 1
  }
  return { sessionId, responses }
}
