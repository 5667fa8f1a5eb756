/** Committing and fetching a group's offsets. A commit's id travels as its metadata. */
import * as Effect from "effect/Effect"
import { OffsetFetch } from "../../../src/schema/messages/groups.ts"

/** Notes the commit as attempted, and yields the fields that OffsetCommit and TxnOffsetCommit share. */
export const prepareAdvance = (world, { generationId, groupId, memberId }, partition, offset, transaction) => {
  const id = world.uniqueName("c")
  world.note({ type: "Advance", id, group: groupId, partition: partition.name, offset, transaction })
  const partitions = [{ partitionIndex: partition.index, committedOffset: offset, committedMetadata: id }]
  const topics = [{ name: partition.topic, topicId: partition.topicId, partitions }]
  return { id, request: { groupId, generationId, memberId, topics } }
}

export const fetchPosition = Effect.fnUntraced(function*(link, group, partition, isFinal = false) {
  const { world } = link
  const askedAt = world.at
  const topics = [{ name: partition.topic, partitionIndexes: [partition.index] }]
  const answer = yield* link.ask(OffsetFetch, { groups: [{ groupId: group, topics }], requireStable: true }, 8)
  const [{ committedOffset: offset, metadata: id }] = answer.groups[0].topics[0].partitions
  world.note({ type: "Position", group, partition: partition.name, offset, id, askedAt, isFinal })
  return Math.max(0, offset)
})
