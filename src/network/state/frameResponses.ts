/** Encodes the responses of a run, each behind its length: all at once, or a step at a time. */
import type { Part, Protocol } from "../../schema/network/Protocol.ts"
import { byteLengthOf, type Slice } from "../../schema/Slice.ts"
import { PREFIX_BYTES } from "./ReceiveBuffer.ts"

interface Framed {
  readonly slices: ReadonlyArray<Slice>
  /** Why there are none. A defect in encoding costs only its connection. */
  readonly fault?: string | undefined
}

export const framedAs = <A extends Slice>(content: ReadonlyArray<A>): Array<A | Buffer> => {
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES)
  prefix.writeInt32BE(byteLengthOf(content))
  return [prefix, ...content]
}

export class Framing implements Framed {
  slices: Array<Slice> = []
  fault: string | undefined
  /** Buffers under the slices that nothing else uses. */
  readonly movable: Array<ArrayBuffer> = []
  readonly #encode: (response: unknown) => ReadonlyArray<Part>
  readonly #responses: ReadonlyArray<unknown>
  #begun = 0
  /** What is left of the response in hand, last first. */
  readonly #ahead: Array<Part> = []
  #prefix: Buffer | undefined
  #contentBytes = 0

  constructor(encode: (response: unknown) => ReadonlyArray<Part>, responses: ReadonlyArray<unknown>) {
    this.#encode = encode
    this.#responses = responses
  }

  /** Takes up parts that were put off, until they have made so many bytes. Yields whether all is done. */
  advance(bytes: number): boolean {
    try {
      return this.#advance(bytes)
    } catch (defect) {
      this.slices = []
      this.fault = `its response could not be encoded: ${String(defect)}`
      return true
    }
  }

  #advance(leftBytes: number): boolean {
    while (true) {
      const part = this.#ahead.pop()
      if (part === undefined) {
        this.#prefix?.writeInt32BE(this.#contentBytes)
        if (this.#begun === this.#responses.length) return true
        this.slices.push(this.#prefix = Buffer.allocUnsafe(PREFIX_BYTES))
        this.#contentBytes = 0
        this.#putAhead(this.#encode(this.#responses[this.#begun++]))
      } else if (typeof part !== "function") {
        this.slices.push(part)
        this.#contentBytes += part.byteLength
        leftBytes -= part.byteLength
      } else if (leftBytes > 0) {
        this.#putAhead(part(this.movable))
      } else {
        this.#ahead.push(part)
        return false
      }
    }
  }

  #putAhead(parts: ReadonlyArray<Part>): void {
    for (let index = parts.length - 1; index >= 0; index--) this.#ahead.push(parts[index])
  }
}

export const frameResponses = (protocol: Protocol, responses: ReadonlyArray<unknown>): Framed => {
  const framing = new Framing((response) => protocol.encode(response), responses)
  framing.advance(Infinity)
  return framing
}
