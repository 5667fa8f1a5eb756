/** A classic member's assignment is opaque to the broker, but consumers all write theirs alike. */
import { CONSUMER_PROTOCOL_TYPE } from "../groups/subscription.ts"
import { message } from "../wire/Message.ts"
import { Malformed, Reader } from "../wire/Reader.ts"
import { array, arrayOf, int16, int32, string } from "../wire/types.ts"
import type { Share } from "./views.ts"

const ASSIGNMENT_ELEMENTS_MAX = 100_000

const Assignment = message("assignment", Infinity, {
  version: int16,
  shares: array({ topic: string, partitions: arrayOf(int32) })
})

/** Empty if the bytes are not a consumer's assignment. */
export const sharesOf = (protocolType: string, assignment: Uint8Array): ReadonlyArray<Share> => {
  if (protocolType !== CONSUMER_PROTOCOL_TYPE) return []
  try {
    return Assignment.codec(0).read(new Reader(assignment, ASSIGNMENT_ELEMENTS_MAX)).shares
  } catch (error) {
    if (error instanceof Malformed) return []
    throw error
  }
}
