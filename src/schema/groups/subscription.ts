/** A classic member's metadata is opaque, except that consumers open theirs with the topics that they read. */
import { message } from "../wire/Message.ts"
import { Malformed, Reader } from "../wire/Reader.ts"
import { arrayOf, int16, string } from "../wire/types.ts"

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
