/**
 * The partitions that a consumer fetches, and which of them are due: those that may have something to tell it.
 * A session keeps one between requests, so a fetch costs as much as what has changed, however many partitions it has.
 */
import { type Steps } from "../../runtime/Steps.ts"
import type { Fetch } from "../../schema/messages/records.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import type { Partition } from "../../services/Topics.ts"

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
  toldStableOffset: number
  toldStartOffset: number
  isForgotten: boolean
  watched: Partition | undefined
}

const keyOf = ({ topic, topicId }: TopicRef): string => topic || topicId

export class Interest {
  /** In the order in which they are read. */
  readonly due: Set<Wanted> = new Set()
  /** Called when a partition that is watched changes. */
  onChange: ((wanted: Wanted) => void) | undefined
  /** By topic and then by index. One key made of both would copy the topic's name for each partition. */
  readonly #all = new Map<string, Map<number, Wanted>>()
  readonly #watches = new Map<Partition, Wanted>()
  #size = 0

  get size(): number {
    return this.#size
  }

  /** Takes in the partitions that a request adds, moves or forgets. */
  update({ forgottenTopicsData, topics }: Request): void {
    for (const ref of topics) for (const asked of ref.partitions) this.#want(ref, asked)
    for (const ref of forgottenTopicsData) this.#forget(ref, ref.partitions)
  }

  /** For a request that names all of its partitions. */
  static *of({ topics }: Request): Steps<Interest> {
    const interest = new Interest()
    for (const ref of topics) {
      for (const asked of ref.partitions) {
        interest.#want(ref, asked)
        yield 1
      }
    }
    return interest
  }

  #want(ref: TopicRef, asked: Request["topics"][number]["partitions"][number]): void {
    const { currentLeaderEpoch, fetchOffset, partition: index, partitionMaxBytes } = asked
    let ofTopic = this.#all.get(keyOf(ref))
    if (ofTopic === undefined) this.#all.set(keyOf(ref), ofTopic = new Map<number, Wanted>())
    let wanted = ofTopic.get(index)
    if (wanted === undefined) {
      wanted = {
        topic: ref.topic,
        topicId: ref.topicId,
        index,
        fetchOffset,
        bytesMax: 0,
        leaderEpoch: 0,
        toldHighWatermark: -1,
        toldStableOffset: -1,
        toldStartOffset: -1,
        isForgotten: false,
        watched: undefined
      }
      ofTopic.set(index, wanted)
      this.#size++
    }
    wanted.fetchOffset = fetchOffset
    wanted.bytesMax = Math.max(0, partitionMaxBytes)
    wanted.leaderEpoch = currentLeaderEpoch
    this.due.add(wanted)
  }

  #forget(ref: TopicRef, indexes: ReadonlyArray<number>): void {
    const ofTopic = this.#all.get(keyOf(ref))
    if (ofTopic === undefined) return
    for (const index of indexes) {
      const wanted = ofTopic.get(index)
      if (wanted === undefined) continue
      wanted.isForgotten = true
      this.#unwatch(wanted)
      ofTopic.delete(index)
      this.due.delete(wanted)
      this.#size--
    }
    if (ofTopic.size === 0) this.#all.delete(keyOf(ref))
  }

  /** The partition's next change makes it due. The watch then ends, so an abandoned session costs appends nothing. */
  watch(wanted: Wanted, partition: Partition): void {
    // A deleted partition will not change again, and a watch would keep its whole topic in memory.
    if (wanted.watched === partition || wanted.isForgotten || partition.topic.isDeleted) return
    this.#unwatch(wanted)
    wanted.watched = partition
    this.#watches.set(partition, wanted)
    partition.watchers.add(this.#watcher)
  }

  readonly #watcher = (partition: Partition): void => {
    const wanted = this.#watches.get(partition)
    if (wanted === undefined) return
    this.#unwatch(wanted)
    this.due.add(wanted)
    this.onChange?.(wanted)
  }

  #unwatch(wanted: Wanted): void {
    if (wanted.watched === undefined) return
    wanted.watched.watchers.delete(this.#watcher)
    this.#watches.delete(wanted.watched)
    wanted.watched = undefined
  }

  close(): void {
    for (const partition of this.#watches.keys()) partition.watchers.delete(this.#watcher)
    for (const ofTopic of this.#all.values()) for (const wanted of ofTopic.values()) wanted.isForgotten = true
    this.#watches.clear()
    this.#all.clear()
    this.due.clear()
    this.#size = 0
  }
}
