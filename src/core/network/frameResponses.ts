import type { Protocol } from "../../schema/network/Protocol.ts"
import { byteLengthOf, type Slice } from "../../schema/Slice.ts"
import { PREFIX_BYTES } from "./Inbox.ts"

export interface Framed {
  readonly slices: ReadonlyArray<Slice>
  /** Why there are none. A defect in encoding costs only its connection. */
  readonly fault?: string | undefined
}

/** Encodes the responses of a run, each behind its length. */
export const frameResponses = (protocol: Protocol, responses: ReadonlyArray<unknown>): Framed => {
  const slices: Array<Slice> = []
  try {
    for (const response of responses) {
      const content = protocol.encode(response)
      const prefix = Buffer.allocUnsafe(PREFIX_BYTES)
      prefix.writeInt32BE(byteLengthOf(content))
      slices.push(prefix)
      for (const slice of content) slices.push(slice)
    }
  } catch (defect) {
    return { slices: [], fault: `its response could not be encoded: ${String(defect)}` }
  }
  return { slices }
}
