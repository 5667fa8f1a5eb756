/**
 * The partitions that a consumer fetches, and which of them are due: those that may have something to tell it.
 * A session keeps one between requests, so a fetch costs as much as what has changed, however many partitions it has.
 */
import type { Fetch } from "../../schema/messages/Fetch.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import type { Partition } from "../../services/log/Topics.ts"

type Request = RequestOf<typeof Fetch>

/** A version has either names or ids, and the other is the same for every topic. */
export interface TopicRef {
  readonly topic: string
  readonly topicId: string
}

export interface Wanted extends TopicRef {
  readonly index: number
  fetchOffset: number
  bytesMax: number
  leaderEpoch: number
  /** What the consumer was last told. */
  toldHighWatermark: number
  toldStartOffset: number
  watch: { readonly partition: Partition; readonly watcher: () => void } | undefined
}

const keyOf = ({ topic, topicId }: TopicRef, index: number): string => `${index} ${topic || topicId}`

export class Interest {
  /** In the order in which they are read. */
  readonly due: Set<Wanted> = new Set()
  /** Called when a partition that is watched changes. */
  onChange: ((wanted: Wanted) => void) | undefined
  readonly #all = new Map<string, Wanted>()

  get size(): number {
    return this.#all.size
  }

  /** Takes in the partitions that a request adds, moves or forgets. */
  update({ forgottenTopicsData, topics }: Request): void {
    for (const ref of topics) {
      for (const { currentLeaderEpoch, fetchOffset, partition: index, partitionMaxBytes } of ref.partitions) {
        const key = keyOf(ref, index)
        const wanted = this.#all.get(key) ?? {
          topic: ref.topic,
          topicId: ref.topicId,
          index,
          fetchOffset,
          bytesMax: 0,
          leaderEpoch: 0,
          toldHighWatermark: -1,
          toldStartOffset: -1,
          watch: undefined
        }
        wanted.fetchOffset = fetchOffset
        wanted.bytesMax = Math.max(0, partitionMaxBytes)
        wanted.leaderEpoch = currentLeaderEpoch
        this.#all.set(key, wanted)
        this.due.add(wanted)
      }
    }
    for (const ref of forgottenTopicsData) for (const index of ref.partitions) this.#forget(keyOf(ref, index))
  }

  #forget(key: string): void {
    const wanted = this.#all.get(key)
    if (wanted === undefined) return
    this.#unwatch(wanted)
    this.#all.delete(key)
    this.due.delete(wanted)
  }

  /** The partition's next change makes it due. The watch then ends, so an abandoned session costs appends nothing. */
  watch(wanted: Wanted, partition: Partition): void {
    if (wanted.watch?.partition === partition || this.#all.get(keyOf(wanted, wanted.index)) !== wanted) return
    this.#unwatch(wanted)
    const watcher = (): void => {
      this.#unwatch(wanted)
      this.due.add(wanted)
      this.onChange?.(wanted)
    }
    wanted.watch = { partition, watcher }
    partition.watchers.add(watcher)
  }

  #unwatch(wanted: Wanted): void {
    wanted.watch?.partition.watchers.delete(wanted.watch.watcher)
    wanted.watch = undefined
  }

  close(): void {
    for (const wanted of this.#all.values()) this.#unwatch(wanted)
    this.#all.clear()
    this.due.clear()
  }
}
