/** Key stores and trust stores. A store's format is told from its content. These throw `Unreadable`. */
import { createPrivateKey, type KeyObject, type PrivateKeyInput, X509Certificate } from "node:crypto"
import { readPkcs12, Unreadable } from "./pkcs12.ts"

export { Unreadable }

export interface Contents {
  readonly certificates: ReadonlyArray<X509Certificate>
  /** A trust store's keys are never opened. */
  readonly keys: () => ReadonlyArray<KeyObject>
}

const JKS_MAGICS = ["feedfeed", "cececece"]
const PEM_BLOCK = /-----BEGIN ([A-Z\d ]+)-----([^]*?)-----END \1-----/g

const openKey = (input: PrivateKeyInput, password: string | null): KeyObject => {
  try {
    // Given none, OpenSSL may ask at the terminal.
    return createPrivateKey({ ...input, passphrase: password ?? "" })
  } catch {
    throw new Unreadable(`its key is damaged, or ${password === null ? "needs" : "has another"} ssl.key.password`)
  }
}

/** A properties file joins the lines of a value, and a variable may spell their ends as `\n`. */
const withLines = (label: string, body: string): string => {
  const lines = body.includes("Proc-Type:")
    ? body.trim()
    : body.replaceAll(/\\n|\s/g, "").replaceAll(/.{64}(?!$)/g, "$&\n")
  return `-----BEGIN ${label}-----\n${lines}\n-----END ${label}-----\n`
}

const readPem = (text: string, keyPassword: string | null): Contents => {
  const blocks = (ending: string) =>
    [...text.matchAll(PEM_BLOCK)].filter(([, label]) => label.endsWith(ending)).map(([, label, body]) =>
      withLines(label, body)
    )
  return {
    certificates: blocks("CERTIFICATE").map((block) => new X509Certificate(block)),
    keys: () => blocks("PRIVATE KEY").map((key) => openKey({ key }, keyPassword))
  }
}

export const readStore = (bytes: Buffer, password: string | null, keyPassword: string | null): Contents => {
  if (JKS_MAGICS.includes(bytes.toString("hex", 0, 4))) {
    throw new Unreadable(
      "it is in Java's JKS format. Convert it: keytool -importkeystore -srckeystore OLD.jks -destkeystore NEW.p12 -deststoretype PKCS12"
    )
  }
  try {
    if (bytes.includes("-----BEGIN ")) return readPem(bytes.toString("latin1"), keyPassword ?? password)
    const { certificates, keys } = readPkcs12(bytes, password)
    return {
      certificates: certificates.map((certificate) => new X509Certificate(certificate)),
      keys: () => keys.map((key) => openKey({ key, format: "der", type: "pkcs8" }, keyPassword ?? password))
    }
  } catch (error) {
    throw error instanceof Unreadable ? error : new Unreadable("it is damaged, or is neither PEM nor PKCS#12")
  }
}

/** The first key, with its certificate and then each issuer in turn, in whatever order the store has them. */
export const identityIn = ({ certificates, keys }: Contents): { readonly key: string; readonly cert: string } => {
  const key = keys().at(0)
  if (key === undefined) {
    throw new Unreadable("it holds no private key. In PEM, put the key and its certificates together")
  }
  const chain = new Set<X509Certificate>()
  for (let link = certificates.find((each) => each.checkPrivateKey(key)); link !== undefined;) {
    const issued: X509Certificate = link
    chain.add(issued)
    link = certificates.find((each) => !chain.has(each) && issued.checkIssued(each))
  }
  if (chain.size === 0) throw new Unreadable("it holds no certificate for its key")
  return { key: String(key.export({ type: "pkcs8", format: "pem" })), cert: [...chain].join("") }
}

/** OpenSSL's note that a certificate is trusted for any use. Without it, only one that signs itself ends a chain. */
const TRUSTED = Buffer.from("300830060604551d2500", "hex")

/** As in Java, an intermediate authority is trusted without its root, which would vouch for many more. */
export const authoritiesIn = ({ certificates }: Contents): Array<string> => {
  if (certificates.length === 0) throw new Unreadable("it holds no certificate")
  return certificates.map(({ raw }) =>
    withLines("TRUSTED CERTIFICATE", Buffer.concat([raw, TRUSTED]).toString("base64"))
  )
}
