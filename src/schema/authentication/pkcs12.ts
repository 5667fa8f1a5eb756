/**
 * Opens PKCS#12 (RFC 7292). Node's own reader cannot open a trust store, which has no key, and would trust every
 * certificate of a key store's chain to vouch for clients.
 */
import { createDecipheriv, pbkdf2Sync } from "node:crypto"
import { childrenOf, type Element, identifierOf, inside, readElement } from "./der.ts"

/** A store cannot be used. The message gives the cause and the cure. */
export class Unreadable extends Error {}

const DATA = "1.2.840.113549.1.7.1"
const PBES2 = "1.2.840.113549.1.5.13"
const KEY_BAG = "1.2.840.113549.1.12.10.1.1"
const ENCRYPTED_KEY_BAG = "1.2.840.113549.1.12.10.1.2"
const CERTIFICATE_BAG = "1.2.840.113549.1.12.10.1.3"
const SEQUENCE = 0x30

const HASHES: Readonly<Record<string, string>> = {
  "1.2.840.113549.2.7": "sha1",
  "1.2.840.113549.2.9": "sha256",
  "1.2.840.113549.2.10": "sha384",
  "1.2.840.113549.2.11": "sha512"
}
const AES_KEY_BITS: Readonly<Record<string, number>> = {
  "2.16.840.1.101.3.4.1.2": 128,
  "2.16.840.1.101.3.4.1.22": 192,
  "2.16.840.1.101.3.4.1.42": 256
}

const outdated = () =>
  new Unreadable(
    "it is encrypted with an outdated cipher. Export it again with OpenSSL 3, or with the keytool of Java 17"
  )

/** Yields the bags. */
const decrypt = (encryptedData: Element, password: string | null): Array<Element> => {
  const [, algorithm, cipherText] = childrenOf(childrenOf(encryptedData)[1])
  const [scheme, parameters] = childrenOf(algorithm)
  if (identifierOf(scheme) !== PBES2) throw outdated()
  const [derivation, encryption] = childrenOf(parameters)
  const [salt, iterations, ...options] = childrenOf(childrenOf(derivation)[1])
  const [cipher, initialVector] = childrenOf(encryption)
  const mac = options.find(({ tag }) => tag === SEQUENCE)
  const hash = mac === undefined ? "sha1" : HASHES[identifierOf(inside(mac))]
  const keyBits = AES_KEY_BITS[identifierOf(cipher)]
  if (hash === undefined || keyBits === undefined) throw outdated()

  const count = iterations.content.readUIntBE(0, iterations.content.length)
  const key = pbkdf2Sync(password ?? "", salt.content, count, keyBits / 8, hash)
  try {
    const decipher = createDecipheriv(`aes-${keyBits}-cbc`, key, initialVector.content)
    return childrenOf(readElement(Buffer.concat([decipher.update(cipherText.content), decipher.final()])))
  } catch {
    throw new Unreadable(password === null ? "it needs a password" : "its password is wrong")
  }
}

/** Yields certificates in DER, and keys in PKCS#8, which may still be encrypted. */
export const readPkcs12 = (
  bytes: Buffer,
  password: string | null
): { readonly certificates: Array<Buffer>; readonly keys: Array<Buffer> } => {
  const safes = childrenOf(inside(inside(childrenOf(childrenOf(readElement(bytes))[1])[1])))
  const bags = safes.map(childrenOf).flatMap(([type, content]) =>
    identifierOf(type) === DATA ? childrenOf(inside(inside(content))) : decrypt(inside(content), password)
  ).map(childrenOf)
  const valuesOf = (...types: Array<string>) =>
    bags.filter(([type]) => types.includes(identifierOf(type))).map(([, value]) => inside(value))
  return {
    certificates: valuesOf(CERTIFICATE_BAG).map((bag) => inside(childrenOf(bag)[1]).content),
    keys: valuesOf(KEY_BAG, ENCRYPTED_KEY_BAG).map(({ whole }) => whole)
  }
}
