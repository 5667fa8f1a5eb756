/** A classic member's metadata is opaque, except that consumers open theirs with the topics that they read. */
import { Malformed, Reader } from "../runtime/Reader.ts"
import type { AssignedPartitions } from "./views.ts"
import { message } from "./wire/Api.ts"
import { array, arrayOf, int16, int32, string } from "./wire/types.ts"

export const CONSUMER_PROTOCOL_TYPE = "consumer"

const Subscription = message("subscription", Infinity, { version: int16, topics: arrayOf(string) })

/** Undefined if the bytes are not a consumer's subscription. */
export const topicsOfSubscription = (metadata: Uint8Array): ReadonlyArray<string> | undefined => {
  try {
    return Subscription.codec(0).read(new Reader(metadata, Infinity)).topics
  } catch (error) {
    if (error instanceof Malformed) return undefined
    throw error
  }
}

// A classic member's assignment is opaque to the broker, but consumers all write theirs alike.

const ASSIGNMENT_ELEMENTS_MAX = 100_000

const Assignment = message("assignment", Infinity, {
  version: int16,
  shares: array({ topic: string, partitions: arrayOf(int32) })
})

/** Empty if the bytes are not a consumer's assignment. */
export const sharesOf = (protocolType: string, assignment: Uint8Array): ReadonlyArray<AssignedPartitions> => {
  if (protocolType !== CONSUMER_PROTOCOL_TYPE) return []
  try {
    return Assignment.codec(0).read(new Reader(assignment, ASSIGNMENT_ELEMENTS_MAX)).shares
  } catch (error) {
    if (error instanceof Malformed) return []
    throw error
  }
}
