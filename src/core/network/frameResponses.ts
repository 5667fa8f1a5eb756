import type { Protocol } from "../../schema/network/Protocol.ts"
import { byteLengthOf, type Slice } from "../../schema/Slice.ts"
import { PREFIX_BYTES } from "./Inbox.ts"

export interface Framed {
  readonly slices: ReadonlyArray<Slice>
  /** Why there are none. A defect in encoding costs only its connection. */
  readonly fault?: string | undefined
}

const prefixFor = (content: ReadonlyArray<Slice>): Buffer => {
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES)
  prefix.writeInt32BE(byteLengthOf(content))
  return prefix
}

export const framedAs = <A extends Slice>(content: ReadonlyArray<A>): Array<A | Buffer> => [
  prefixFor(content),
  ...content
]

/** Encodes the responses of a run, each behind its length. */
export const frameResponses = (protocol: Protocol, responses: ReadonlyArray<unknown>): Framed => {
  const slices: Array<Slice> = []
  try {
    for (const response of responses) {
      const content = protocol.encode(response)
      slices.push(prefixFor(content))
      for (const slice of content) slices.push(slice)
    }
  } catch (defect) {
    return { slices: [], fault: `its response could not be encoded: ${String(defect)}` }
  }
  return { slices }
}
