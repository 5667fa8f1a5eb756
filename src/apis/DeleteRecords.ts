/** DeleteRecords 0–2. It answers once the new start would survive a power cut. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { onTopics } from "../requests/Guard.ts"
import { findPartition, logOf, LOOKUP_COST } from "../requests/partitions.ts"
import { eachPartition } from "../requests/refuse.ts"
import { forEachInTurns, SLICE_COST, spend } from "../runtime/turns.ts"
import { DeleteRecords } from "../schema/messages/records.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { type Partition, Topics } from "../services/Topics.ts"

const EVERY_RECORD = -1

type Requested = RequestOf<typeof DeleteRecords>["topics"][number]

/** Yields the partition's new start. */
const deleteBefore = Effect.fnUntraced(
  function*(partition: Partition, asked: number): Effect.fn.Return<number, Refusal> {
    const { isInternal, settings } = partition.topic
    const policy = settings["cleanup.policy"]
    if (isInternal) return yield* Effect.fail(refusal(ErrorCode.InvalidTopic))
    if (policy.includes("compact") && !policy.includes("delete")) {
      return yield* Effect.fail(refusal(ErrorCode.PolicyViolation))
    }

    const log = yield* logOf(partition)
    const offset = asked === EVERY_RECORD ? log.endOffset : asked
    if (offset < 0 || offset > log.endOffset) return yield* Effect.fail(refusal(ErrorCode.OffsetOutOfRange))
    if (offset > log.startOffset) {
      yield* spend(SLICE_COST)
      // With acks=1 a client knows of offsets that the high watermark has yet to reach.
      yield* partition.committed({ log, endOffset: offset })
      // A full disk refuses the snapshot, and that is when deleting matters most.
      yield* Effect.ignore(partition.snapshot)
      yield* Effect.mapError(log.deleteBefore(offset), () => refusal(ErrorCode.KafkaStorageError))
    }
    return log.startOffset
  }
)

export default define(DeleteRecords, {
  guard: onTopics("Delete"),
  refuse: ({ topics }, errorCode) => ({
    topics: eachPartition(topics, { errorCode, lowWatermark: -1 })
  }),
  isAdministrative: true,
  serve: Effect.gen(function*() {
    const topics = yield* Topics

    const answerTopic = ({ name, partitions }: Requested) =>
      forEachInTurns(
        partitions,
        ({ offset, partitionIndex }) =>
          findPartition(topics.byName.get(name), partitionIndex).pipe(
            Effect.flatMap((partition) => deleteBefore(partition, offset)),
            Effect.match({
              onSuccess: (lowWatermark) => ({ partitionIndex, lowWatermark }),
              onFailure: ({ errorCode }) => ({ partitionIndex, lowWatermark: -1, errorCode })
            })
          ),
        LOOKUP_COST
      ).pipe(Effect.map((partitions) => ({ name, partitions })))

    return (request) => Effect.map(forEachInTurns(request.topics, answerTopic, 1), (topics) => ({ topics }))
  })
})
