/** A certificate's subject, spelt as Java spells RFC 2253, so that ACLs and rules written for Kafka match it. */
import { childrenOf, type Element, identifierOf, readElement } from "./der.ts"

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

export const subjectOf = (certificate: Uint8Array): string => {
  const fields = childrenOf(childrenOf(readElement(Buffer.from(certificate)))[0])
  const subject = fields[fields[0].tag === VERSION_TAG ? 5 : 4]
  return childrenOf(subject).map((part) => childrenOf(part).map(spell).join("+")).toReversed().join(",")
}
