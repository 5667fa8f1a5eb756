/**
 * Offsets that wait for the outcome of their transaction. Of two for one partition, the later in the log prevails,
 * whichever commits first, since that is the one which compaction keeps.
 */
import type { GroupRecord } from "../../../schema/GroupRecord.ts"
import { recordBytes } from "../Group.ts"

export type OffsetRecord = Extract<GroupRecord, { readonly _tag: "Offset" }>

interface Held {
  readonly record: OffsetRecord
  isOverridden: boolean
}

/** By producer id, in the order of the log. */
type Line = Map<number, Held>

const keyOf = (topic: string, partition: number): string => `${topic}/${partition}`

export class PendingOffsets {
  /** Their estimated memory. */
  bytes = 0
  readonly #byGroup = new Map<string, Map<string, Line>>()
  readonly #byProducer = new Map<number, Set<Line>>()

  has(groupId: string, topic: string, partition: number): boolean {
    return this.#byGroup.get(groupId)?.has(keyOf(topic, partition)) ?? false
  }

  get groupCount(): number {
    return this.#byGroup.size
  }

  hasGroup(groupId: string): boolean {
    return this.#byGroup.has(groupId)
  }

  /** One for each partition that has any. */
  ofGroup(groupId: string): Array<OffsetRecord> {
    return Array.from(this.#byGroup.get(groupId)?.values() ?? [], ([[, { record }]]) => record)
  }

  /** For a record that is in the log, within the producer's open transaction. */
  hold(producerId: number, record: GroupRecord): void {
    if (record._tag !== "Offset") return
    const lines = this.#byGroup.get(record.groupId) ?? new Map<string, Line>()
    const line: Line = lines.get(keyOf(record.topic, record.partition)) ?? new Map<number, Held>()
    this.#remove(line, producerId)
    this.bytes += recordBytes(record)
    line.set(producerId, { record, isOverridden: false })
    this.#byGroup.set(record.groupId, lines.set(keyOf(record.topic, record.partition), line))
    this.#byProducer.set(producerId, (this.#byProducer.get(producerId) ?? new Set<Line>()).add(line))
  }

  /** For a record that is in the log, outside any open transaction. */
  override(record: GroupRecord): void {
    if (record._tag !== "Offset") return
    const line = this.#byGroup.get(record.groupId)?.get(keyOf(record.topic, record.partition))
    for (const held of line?.values() ?? []) held.isOverridden = true
  }

  /** Yields the offsets that take effect. */
  end(producerId: number, committed: boolean): Array<OffsetRecord> {
    const effective: Array<OffsetRecord> = []
    for (const line of this.#byProducer.get(producerId) ?? []) {
      const { isOverridden, record } = line.get(producerId)!
      if (committed && !isOverridden) {
        effective.push(record)
        for (const [holder, earlier] of line) {
          if (holder === producerId) break
          earlier.isOverridden = true
        }
      }
      this.#remove(line, producerId)
      const lines = this.#byGroup.get(record.groupId)!
      if (line.size === 0) lines.delete(keyOf(record.topic, record.partition))
      if (lines.size === 0) this.#byGroup.delete(record.groupId)
    }
    this.#byProducer.delete(producerId)
    return effective
  }

  #remove(line: Line, producerId: number): void {
    const held = line.get(producerId)
    if (held !== undefined) this.bytes -= recordBytes(held.record)
    line.delete(producerId)
  }
}
