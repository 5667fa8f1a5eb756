/** From Kafka's `ssl.*` settings to the options of one end of TLS. */
import * as Result from "effect/Result"
import type { TlsOptions, TlsStore } from "../network/Limits.ts"
import type { tlsTable } from "./authenticationTable.ts"
import { invalidValue, type Resolved, SettingError, type ValuesOf, writtenAs } from "./Setting.ts"

type Values = ValuesOf<typeof tlsTable>
/** Yields the name under which a setting was given. */
type Spelling = (key: keyof Values) => string

const VERSIONS = ["TLSv1.2", "TLSv1.3"] as const
const SUITE_13 = /^TLS_(AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305_SHA256)$/
const SUITE_12 = /^TLS_ECDHE_(RSA|ECDSA)_WITH_(?:AES_(128|256)_(?:(GCM_)|CBC_)(SHA\d*)|CHACHA20_POLY1305_SHA256)$/

/** Java knows the suites of TLS 1.2 by their registered names, and OpenSSL by its own. */
const inOpenSsl = (suite: string): string | undefined => {
  if (SUITE_13.test(suite)) return suite
  const [, signature, bits, gcm, hash] = SUITE_12.exec(suite) ?? []
  return signature && `ECDHE-${signature}-${bits ? `AES${bits}-${gcm ? "GCM-" : ""}${hash}` : "CHACHA20-POLY1305"}`
}

const readPolicy = (values: Values, spelt: Spelling) => {
  const suites = values["ssl.cipher.suites"]
  const unknown = suites.find((suite) => inOpenSsl(suite) === undefined)
  if (unknown !== undefined) {
    const cure = "expected suites of TLS 1.3, or of TLS 1.2 with ECDHE, such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
    return Result.fail(invalidValue(spelt("ssl.cipher.suites"), unknown, cure))
  }
  const versions = VERSIONS.filter((version) =>
    values["ssl.enabled.protocols"].includes(version)
    && (suites.length === 0 || suites.some((suite) => SUITE_13.test(suite) === (version === "TLSv1.3")))
  )
  if (versions.length === 0) {
    const cure = "name TLSv1.2 or TLSv1.3, and leave it a suite in ssl.cipher.suites"
    return Result.fail(invalidValue(spelt("ssl.enabled.protocols"), values["ssl.enabled.protocols"].join(","), cure))
  }
  const ciphers = suites.map(inOpenSsl).join(":") || undefined
  return Result.succeed({ minVersion: versions[0], maxVersion: versions[versions.length - 1], ciphers })
}

const eitherOf = (
  file: TlsStore | undefined,
  inline: TlsStore | undefined
): Result.Result<TlsStore | undefined, SettingError> =>
  file && inline
    ? Result.fail(new SettingError({ message: `Both ${file.setting} and ${inline.setting} are set: remove one` }))
    : Result.succeed(file ?? inline)

export const readTlsOptions = (
  given: Resolved,
  values: Values,
  clientAuth: TlsOptions["clientAuth"],
  spelt: Spelling = (key) => key
): Result.Result<TlsOptions, SettingError> =>
  Result.gen(function*() {
    const file = (key: `ssl.${"key" | "trust"}store.location`, path: string | null, password: string | null) =>
      path ? { setting: spelt(key), path, password, writtenPath: writtenAs(given, spelt(key)) } : undefined
    const inline = (key: keyof Values, pem: string | null) => pem ? { setting: spelt(key), pem } : undefined
    const key = values["ssl.keystore.key"]
    return {
      ...yield* readPolicy(values, spelt),
      clientAuth,
      keyPassword: values["ssl.key.password"] || null,
      keyStore: yield* eitherOf(
        file("ssl.keystore.location", values["ssl.keystore.location"], values["ssl.keystore.password"]),
        inline("ssl.keystore.key", key && key + (values["ssl.keystore.certificate.chain"] ?? ""))
      ),
      trustStore: yield* eitherOf(
        file("ssl.truststore.location", values["ssl.truststore.location"], values["ssl.truststore.password"]),
        inline("ssl.truststore.certificates", values["ssl.truststore.certificates"])
      )
    }
  })
