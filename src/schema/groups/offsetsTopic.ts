/** The internal topic that holds every group's offsets and members. */
import type { Overrides } from "../CatalogChange.ts"
import type { BrokerSettings } from "../settings/BrokerSettings.ts"

export const OFFSETS_TOPIC = "__consumer_offsets"

/** How it must be created, whoever asks first. */
export const offsetsTopic = (
  settings: BrokerSettings
): { readonly name: string; readonly partitionCount: number; readonly overrides: Overrides } => ({
  name: OFFSETS_TOPIC,
  partitionCount: settings["offsets.topic.num.partitions"],
  overrides: {
    "cleanup.policy": "compact",
    "compression.type": "producer",
    "segment.bytes": String(settings["offsets.topic.segment.bytes"])
  }
})

/** Where Kafka puts a group: by Java's hash of its id. */
export const partitionOfGroup = (groupId: string, partitionCount: number): number => {
  let hash = 0
  for (let at = 0; at < groupId.length; at++) hash = Math.imul(hash, 31) + groupId.charCodeAt(at) | 0
  // The lowest integer has no absolute value in Java, and counts as 0.
  return (Math.abs(hash) & 0x7fffffff) % partitionCount
}
