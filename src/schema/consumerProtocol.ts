/**
 * A classic member's metadata and assignment are opaque to the protocol, but consumers all write theirs alike. This
 * reads the topics out of them, to know which offsets are in use and to show who has which partition.
 */
import { Malformed, Reader } from "../runtime/Reader.ts"
import type { AssignedPartitions } from "./views.ts"
import { type Message, message } from "./wire/Api.ts"
import type { Decoded, Fields } from "./wire/Field.ts"
import { array, arrayOf, int16, int32, string } from "./wire/types.ts"

export const CONSUMER_PROTOCOL_TYPE = "consumer"

const ASSIGNMENT_ELEMENTS_MAX = 100_000

const Subscription = message("subscription", Infinity, { version: int16, topics: arrayOf(string) })

const Assignment = message("assignment", Infinity, {
  version: int16,
  shares: array({ topic: string, partitions: arrayOf(int32) })
})

const tryRead = <F extends Fields>(layout: Message<F>, reader: Reader): Decoded<F> | undefined => {
  try {
    return layout.codec(0).read(reader)
  } catch (error) {
    if (error instanceof Malformed) return undefined
    throw error
  }
}

/** Undefined if the bytes are not a consumer's subscription. */
export const topicsOfSubscription = (metadata: Uint8Array): ReadonlyArray<string> | undefined =>
  tryRead(Subscription, new Reader(metadata, Infinity))?.topics

/** Empty if the bytes are not a consumer's assignment. */
export const sharesOf = (protocolType: string, assignment: Uint8Array): ReadonlyArray<AssignedPartitions> =>
  protocolType === CONSUMER_PROTOCOL_TYPE
    ? tryRead(Assignment, new Reader(assignment, ASSIGNMENT_ELEMENTS_MAX))?.shares ?? []
    : []
