/** Reads the stores of one end of TLS, and reads a listener's again when their files change. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { readFileSync, statSync } from "node:fs"
import { createSecureContext } from "node:tls"
import { authoritiesIn, type Contents, identityIn, readStore, Unreadable } from "../../schema/authentication/stores.ts"
import type { Store, TlsMaterial, TlsOptions } from "../../schema/network/Tls.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { ListenError } from "../../services/network/Transport.ts"

/** A bundle of every public authority is a quarter of this. */
export const STORE_BYTES_MAX = 1024 * 1024

const FILE_TROUBLES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EACCES: "this user may not read it",
  EISDIR: "it is a folder"
}

const contentsOf = (store: Store, keyPassword: string | null): Contents => {
  if ("pem" in store) return readStore(Buffer.from(store.pem), null, keyPassword)
  if (statSync(store.path).size > STORE_BYTES_MAX) throw new Unreadable(`it has over ${STORE_BYTES_MAX} bytes`)
  return readStore(readFileSync(store.path), store.password, keyPassword)
}

const open = <A>(store: Store, keyPassword: string | null, take: (contents: Contents) => A): Result.Result<A, string> =>
  Result.try({
    try: () => take(contentsOf(store, keyPassword)),
    catch: (error) => {
      const { code = "", message } = error as NodeJS.ErrnoException
      return `Cannot use ${store.setting}${"path" in store ? ` ${quoted(store.writtenPath ?? store.path)}` : ""}: ${
        FILE_TROUBLES[code] ?? message
      }`
    }
  })

/** Fails with one line that gives the cause and the cure. */
export const loadTls = (
  { keyPassword, keyStore, trustStore, ...policy }: TlsOptions
): Result.Result<TlsMaterial, string> =>
  Result.gen(function*() {
    const identity = keyStore && (yield* open(keyStore, keyPassword, identityIn))
    const ca = trustStore && (yield* open(trustStore, null, authoritiesIn))
    const material = { ...policy, key: identity?.key, cert: identity?.cert, ca }
    yield* Result.try({
      try: () => createSecureContext({ ...material, ca: ca ?? [] }),
      catch: (error) => `TLS refuses the key, the certificates or ssl.cipher.suites: ${(error as Error).message}`
    })
    return material
  })

/** It differs once the file is written, replaced or linked elsewhere. */
const stampOf = (store: Store | undefined): string => {
  if (store === undefined || "pem" in store) return ""
  const status = Result.getOrUndefined(Result.try(() => statSync(store.path)))
  return `${status?.ino}/${status?.size}/${status?.ctimeMs}`
}

/** Yields what a new connection is to use. Each call looks at the files, which costs far less than a handshake. */
export const follow = Effect.fnUntraced(function*(
  listener: string,
  options: TlsOptions
): Effect.fn.Return<() => TlsMaterial, ListenError, Scope.Scope> {
  const run = yield* FiberSet.makeRuntime()
  const stampNow = () => `${stampOf(options.keyStore)} ${stampOf(options.trustStore)}`
  let stamp = stampNow()
  let current = yield* Effect.mapError(Effect.fromResult(loadTls(options)), (message) => new ListenError({ message }))

  return () => {
    if (stamp === (stamp = stampNow())) return current
    const loaded = loadTls(options)
    if (Result.isFailure(loaded)) {
      run(Effect.logWarning(`The listener ${listener} keeps its former certificates. ${loaded.failure}`))
      return current
    }
    run(Effect.logInfo(`The listener ${listener} has new certificates`))
    return current = loaded.success
  }
})
