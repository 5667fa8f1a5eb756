/** The topics in which the coordinators record their decisions. */
import type { Overrides } from "../CatalogChange.ts"

/** How it must be created, whoever asks first. */
export interface InternalTopic {
  readonly name: string
  readonly partitionCount: number
  readonly overrides: Overrides
}

export const internalTopic = (name: string, partitionCount: number, segmentBytes: number): InternalTopic => ({
  name,
  partitionCount,
  overrides: { "cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": String(segmentBytes) }
})

/** Where Kafka puts a group or a transactional id: by Java's hash of it. */
export const partitionOfId = (id: string, partitionCount: number): number => {
  let hash = 0
  for (let at = 0; at < id.length; at++) hash = Math.imul(hash, 31) + id.charCodeAt(at) | 0
  // The lowest integer has no absolute value in Java, and counts as 0.
  return (Math.abs(hash) & 0x7fffffff) % partitionCount
}
