import * as Queue from "effect/Queue"
import type { QueueStats } from "../../schema/network/Stats.ts"

export const statsOf = <A>(queue: Queue.Dequeue<A>): QueueStats => ({
  depth: Queue.sizeUnsafe(queue),
  capacity: queue.capacity
})
