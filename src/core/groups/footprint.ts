/** Estimates of the memory that group state takes, by which its limits are held. They err on the high side. */
import type { GroupRecord } from "../../schema/groups/GroupRecord.ts"
import type { ClassicGroup, ClassicMember } from "./Group.ts"

/** An object, and its place in a map. */
const ENTRY_BYTES = 200
const PARTITION_BYTES = 64

const sum = <A>(items: Iterable<A>, measure: (item: A) => number): number => {
  let total = 0
  for (const item of items) total += measure(item)
  return total
}

const textBytes = (texts: Iterable<string | null>): number => sum(texts, (text) => 32 + 2 * (text?.length ?? 0))

const partitionBytes = (topics: ReadonlyArray<{ readonly partitions: ReadonlyArray<number> }>): number =>
  sum(topics, ({ partitions }) => ENTRY_BYTES + PARTITION_BYTES * partitions.length)

export const recordBytes = (record: GroupRecord): number => {
  if (record.value === null) return 0
  switch (record._tag) {
    case "Offset":
      return ENTRY_BYTES + 2 * record.value.metadata.length
    case "Member": {
      const { clientId, instanceId, pattern, rackId, topicNames } = record.value
      return ENTRY_BYTES + textBytes([record.memberId, clientId, instanceId, pattern, rackId]) + textBytes(topicNames)
    }
    case "Target":
      return ENTRY_BYTES + partitionBytes(record.value.topics)
    case "Progress":
      return ENTRY_BYTES + partitionBytes(record.value.assigned) + partitionBytes(record.value.revoking)
    case "Pattern":
      return ENTRY_BYTES + textBytes([record.pattern]) + textBytes(record.value.topicNames)
    default:
      // A classic group's members are counted as they are now, which may be ahead of its record.
      return ENTRY_BYTES
  }
}

export const classicMemberBytes = (member: Pick<ClassicMember, "memberId" | "clientId" | "protocols">): number =>
  ENTRY_BYTES + 2 * (member.memberId.length + member.clientId.length)
  + sum(member.protocols, ({ metadata, name }) => ENTRY_BYTES + 2 * name.length + metadata.length)

export const classicGroupBytes = ({ members, pending, protocolType }: ClassicGroup): number =>
  2 * protocolType.length
  + sum(members.values(), (member) => classicMemberBytes(member) + member.assignment.length)
  + sum(pending.keys(), (memberId) => ENTRY_BYTES + 2 * memberId.length)
