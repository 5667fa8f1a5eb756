/**
 * As much of DER, the encoding of certificates, as is needed to open a key store and to name a client by its
 * certificate.
 */
import { Malformed } from "../runtime/Reader.ts"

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

const KEYWORDS: Readonly<Record<string, string>> = {
  "2.5.4.3": "CN",
  "2.5.4.6": "C",
  "2.5.4.7": "L",
  "2.5.4.8": "ST",
  "2.5.4.9": "STREET",
  "2.5.4.10": "O",
  "2.5.4.11": "OU",
  "0.9.2342.19200300.100.1.1": "UID",
  "0.9.2342.19200300.100.1.25": "DC"
}

const ENCODINGS: Readonly<Record<number, BufferEncoding | "utf16be">> = {
  0x0c: "utf8",
  0x13: "latin1",
  0x14: "latin1",
  0x16: "latin1",
  0x1b: "latin1",
  0x1e: "utf16be"
}

const VERSION_TAG = 0xa0

const escaped = (text: string): string =>
  text.replaceAll(/[,=+<>#;"\\]|(?<=^ *) | (?= *$)/g, "\\$&").replaceAll("\0", "\\00")

const spell = (attribute: Element): string => {
  const [type, { content, tag, whole }] = childrenOf(attribute)
  const [keyword, encoding] = [KEYWORDS[identifierOf(type)], ENCODINGS[tag]]
  if (keyword === undefined || encoding === undefined) {
    return `${keyword ?? identifierOf(type)}=#${whole.toString("hex")}`
  }
  const text = encoding === "utf16be" ? Buffer.from(content).swap16().toString("utf16le") : content.toString(encoding)
  return `${keyword}=${escaped(text)}`
}

/** A certificate's subject, spelt as Java spells RFC 2253, so that ACLs and rules written for Kafka match it. */
export const subjectOf = (certificate: Uint8Array): string => {
  const fields = childrenOf(childrenOf(readElement(Buffer.from(certificate)))[0])
  const subject = fields[fields[0].tag === VERSION_TAG ? 5 : 4]
  return childrenOf(subject).map((part) => childrenOf(part).map(spell).join("+")).toReversed().join(",")
}
