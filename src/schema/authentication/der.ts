/** As much of DER as key stores and the names in certificates need. */
import { Malformed } from "../wire/Reader.ts"

export interface Element {
  readonly tag: number
  readonly content: Buffer
  /** With its tag and length. */
  readonly whole: Buffer
}

const LENGTH_BYTES_MAX = 4

/** The element at the start of `bytes`. */
export const readElement = (bytes: Buffer): Element => {
  const lengthBytes = bytes[1] >= 0x80 ? bytes[1] - 0x80 : 0
  const start = 2 + lengthBytes
  if (start > bytes.length || bytes[1] === 0x80 || lengthBytes > LENGTH_BYTES_MAX) {
    throw new Malformed("it is not in DER")
  }
  const end = start + (lengthBytes === 0 ? bytes[1] : bytes.readUIntBE(2, lengthBytes))
  if (end > bytes.length) throw new Malformed("it is cut short")
  return { tag: bytes[0], content: bytes.subarray(start, end), whole: bytes.subarray(0, end) }
}

export const childrenOf = ({ content }: Element): Array<Element> => {
  const children: Array<Element> = []
  for (let at = 0; at < content.length; at += children[children.length - 1].whole.length) {
    children.push(readElement(content.subarray(at)))
  }
  return children
}

/** What an explicit tag or a string of octets wraps. */
export const inside = ({ content }: Element): Element => readElement(content)

/** An object identifier, in dots. */
export const identifierOf = ({ content }: Element): string => {
  const arcs: Array<bigint> = []
  let arc = 0n
  for (const byte of content) {
    arc = arc << 7n | BigInt(byte & 0x7f)
    if (byte >= 0x80) continue
    // The first number holds two arcs.
    if (arcs.length === 0) arcs.push(...arc < 80n ? [arc / 40n, arc % 40n] : [2n, arc - 80n])
    else arcs.push(arc)
    arc = 0n
  }
  return arcs.join(".")
}
