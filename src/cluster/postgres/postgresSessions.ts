/**
 * Opens sessions with the first of a URL's servers that takes writes. Names are looked up and files are read for each
 * session, so a failover or a renewed certificate needs no restart.
 */
import * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import { lookup } from "node:dns/promises"
import { readdir, readFile } from "node:fs/promises"
import { isIP } from "node:net"
import { homedir, userInfo } from "node:os"
import { join } from "node:path"
import { type ConnectionOptions, createSecureContext } from "node:tls"
import { makeRationedLog } from "../../runtime/rationedLog.ts"
import { failed, within } from "../../services/clusterStorage.ts"
import type { StorageError } from "../../services/StorageError.ts"
import { type DatabaseUrl, type Host, isSocketFolder, passwordIn } from "./databaseUrl.ts"
import { SCHEMA_NAME } from "./migrations.ts"
import { PostgresWire, type Route } from "./PostgresWire.ts"

/** PostgreSQL's own limit. A row may hold the largest batch. */
const MESSAGE_BYTES_MAX = 2 ** 30

const SESSION = {
  search_path: SCHEMA_NAME,
  // Our functions take a lock, and then must see what its last holder did.
  default_transaction_isolation: "read committed",
  // A plan that was made while a table was empty is kept as the table grows.
  enable_seqscan: "off",
  plan_cache_mode: "force_generic_plan",
  // A bitmap scan visits every dead version of a row, of which there are many while someone holds a snapshot.
  enable_bitmapscan: "off",
  jit: "off",
  // So that the server lets go of a broker that vanished in the middle of a statement.
  tcp_keepalives_idle: "3",
  tcp_keepalives_interval: "1",
  tcp_keepalives_count: "3"
}

export interface PostgresSession {
  readonly connection: PgConnection.PgConnection
  readonly wire: PostgresWire
  /** Ends it at once, with its statement and any attempt to cancel that. */
  readonly cut: () => void
}

const messageOf = (cause: unknown): string => cause instanceof Error ? cause.message : String(cause)

/** An SQLSTATE, or the code of one of Node's errors. */
export const codeOf = (cause: unknown): string => cause instanceof Error && "code" in cause ? String(cause.code) : ""

export const complaintOf = ({ reason }: SqlError): string =>
  reason.cause instanceof Error && reason.cause.message || reason.message

const attempt = <A>(work: () => Promise<A>): Effect.Effect<A, StorageError> =>
  Effect.tryPromise({ try: work, catch: (cause) => failed(messageOf(cause)) })

/** A file that was named must be there. The one in the home folder, which libpq takes otherwise, need not. */
const fileOf = async (parameter: string, named: string | undefined, usual: string): Promise<string | undefined> => {
  try {
    return await readFile(named ?? join(homedir(), usual), "utf8")
  } catch (cause) {
    if (named === undefined) return undefined
    throw new Error(`${parameter} cannot be read: ${messageOf(cause)}`, { cause })
  }
}

/** Node passes over text that is not what it wants, and takes only the first list of a file. */
const blocksIn = (parameter: string, text: string, label: string): Array<string> => {
  const blocks = text.match(new RegExp(`-----BEGIN [A-Z ]*${label}-----[^]*?-----END [A-Z ]*${label}-----`, "g"))
  if (blocks === null) throw new Error(`${parameter} must be in PEM, with a line "-----BEGIN ${label}-----"`)
  return blocks
}

const revocationsOf = async ({ tlsFiles: { sslcrl, sslcrldir } }: DatabaseUrl, hasRoots: boolean) => {
  if (sslcrldir === undefined && sslcrl === undefined && !hasRoots) return undefined
  const texts = [await fileOf("sslcrl", sslcrl, ".postgresql/root.crl")]
  if (sslcrldir !== undefined) {
    const names = await readdir(sslcrldir).catch(() => [])
    const hashed = names.filter((name) => /\.r\d+$/.test(name))
    if (hashed.length === 0) throw new Error("sslcrldir must be a folder of lists that `openssl rehash` has prepared")
    for (const name of hashed) texts.push(await readFile(join(sslcrldir, name), "utf8"))
  }
  return texts.flatMap((text) => text === undefined ? [] : blocksIn("sslcrl", text, "X509 CRL"))
}

const isTlsOptional = ({ sslMode }: DatabaseUrl): boolean => sslMode === "allow" || sslMode === "prefer"

const tlsOf = async (url: DatabaseUrl, host: string): Promise<ConnectionOptions> => {
  const { keyPassword, sslMode, tlsFiles: { sslcert, sslkey, sslrootcert }, tlsVersions } = url
  const roots = sslrootcert === "system" ? undefined : await fileOf("sslrootcert", sslrootcert, ".postgresql/root.crt")
  const ca = roots === undefined ? undefined : blocksIn("sslrootcert", roots, "CERTIFICATE")
  const crl = await revocationsOf(url, ca !== undefined)
  const cert = url.showsCertificate ? await fileOf("sslcert", sslcert, ".postgresql/postgresql.crt") : undefined
  const key = cert && await fileOf("sslkey", sslkey, ".postgresql/postgresql.key")
  if (cert !== undefined && !key) throw new Error("sslcert needs a certificate, and sslkey its key")

  const isWaived = sslMode === "require" && process.env.NODE_TLS_REJECT_UNAUTHORIZED === "0"
  const isLax = isTlsOptional(url) || sslMode === "no-verify" || isWaived
  // Anyone can get a certificate from a public authority, so only its name could tell the server from others.
  const checksName = !isLax && (sslMode !== "verify-ca" || ca === undefined)
  const passphrase = keyPassword && Redacted.value(keyPassword)
  const versions = { minVersion: tlsVersions.min, maxVersion: tlsVersions.max }
  try {
    return {
      secureContext: createSecureContext({ ca, crl, cert, key, passphrase, ...versions }),
      host,
      ...(url.sendsServerName && isIP(host) === 0 && { servername: host }),
      rejectUnauthorized: !isLax || ca !== undefined || crl !== undefined,
      ...(!checksName && { checkServerIdentity: () => undefined })
    }
  } catch (cause) {
    throw new Error(`sslcert, sslkey, sslpassword or sslcrl cannot be used: ${messageOf(cause)}`, { cause })
  }
}

const cureFor = (code: string): string =>
  code === "ERR_TLS_CERT_ALTNAME_INVALID"
    ? ". To check only who signed it, give sslmode=verify-ca and sslrootcert"
    : /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)
    ? ". Name the certificate of its authority with sslrootcert"
    : ""

/** A standby would answer with an old state of the cluster, and refuse every change. */
export const checkWritable = (connection: PgConnection.PgConnection): Effect.Effect<void, StorageError> =>
  connection.query("select current_setting('transaction_read_only')::bool as \"isReadOnly\"").pipe(
    Effect.mapError((error) => failed(complaintOf(error))),
    Effect.flatMap(({ rows }) =>
      rows[0].isReadOnly ? Effect.fail(failed("The server is a standby, or is set to be read-only")) : Effect.void
    )
  )

/** Ends the session if `work` takes too long, or is interrupted. The client would first wait to cancel it. */
export const orCut = <A, R>(
  { cut }: Pick<PostgresSession, "cut">,
  timeoutMs: number,
  work: Effect.Effect<A, StorageError, R>
): Effect.Effect<A, StorageError, R> =>
  Effect.acquireUseRelease(
    Effect.forkDetach(work),
    (fiber) => within(timeoutMs, "The server")(Fiber.join(fiber)),
    (fiber) => Effect.sync(() => fiber.pollUnsafe() === undefined && cut())
  )

/** Yields the first success, or else all the complaints. */
const firstOf = Effect.fnUntraced(function*<Choice, A, R>(
  choices: ReadonlyArray<Choice>,
  nameOf: (choice: Choice) => string,
  open: (choice: Choice) => Effect.Effect<A, StorageError, R>
): Effect.fn.Return<A, StorageError, R> {
  const complaints: Array<string> = []
  for (const choice of choices) {
    const outcome = yield* Effect.result(open(choice))
    if (Result.isSuccess(outcome)) return outcome.success
    complaints.push(choices.length === 1 ? outcome.failure.message : `${nameOf(choice)}: ${outcome.failure.message}`)
  }
  return yield* failed(complaints.join("; "))
})

export const makeSessionOpener = Effect.fnUntraced(function*(
  url: DatabaseUrl
): Effect.fn.Return<Effect.Effect<PostgresSession, StorageError, Scope.Scope>, StorageError> {
  const warn = yield* makeRationedLog
  const username = url.user ?? process.env.USER ?? process.env.USERNAME ?? (yield* Effect.try({
    try: () => userInfo().username,
    catch: () => failed("The database's URL must name a user")
  }))
  const hosts = url.shufflesHosts ? yield* Random.shuffle(url.hosts) : url.hosts
  /** Tried first, so that a dead server before it in the list is not waited for again and again. */
  let lastGood: { readonly host: Host; readonly address: string } | undefined
  let lastProtection: string | undefined

  const passwordFor = async ({ name, port }: Host): Promise<Redacted.Redacted | undefined> => {
    // The server may want no password, and says so if it does.
    const file = url.password ? undefined : await fileOf("passfile", url.passfile, ".pgpass").catch(() => "")
    const under = (host: string) => passwordIn(file ?? "", [host, String(port), url.database ?? username, username])
    return url.password ?? under(name) ?? (name.startsWith("/") ? under("localhost") : undefined)
  }

  /** A session that is turned down leaves nothing in the caller's Scope. */
  const openBy = Effect.fnUntraced(function*(route: Route, wires: Array<PostgresWire>) {
    const scope = yield* Scope.fork(yield* Effect.scope)
    const cut = (): void => wires.forEach((wire) => wire.destroy())
    const connection = yield* Scope.provide(
      PgConnection.make({
        // The first is the session's own. Each later one cancels a statement, and they come one at a time.
        stream: () => {
          const wire = new PostgresWire(url, route)
          wires[Math.min(wires.length, 1)] = wire
          return wire
        },
        username,
        password: route.password,
        database: url.database,
        applicationName: url.applicationName,
        startupOptions: url.options,
        startupParameters: SESSION,
        connectTimeout: url.connectTimeoutMs,
        maxMessageSize: MESSAGE_BYTES_MAX
      }),
      scope
    ).pipe(Effect.tapError(() => Scope.close(scope, Exit.void)))
    yield* Effect.onError(
      orCut({ cut }, url.connectTimeoutMs, checkWritable(connection)),
      () => Scope.close(scope, Exit.void)
    )
    return { connection, wire: wires[0], cut }
  })

  const failureOf = (error: SqlError | StorageError): StorageError =>
    error._tag === "SqlError" ? failed(complaintOf(error) + cureFor(codeOf(error.reason.cause))) : error

  /** Said once, and again if it changes. */
  const report = ({ wire }: PostgresSession, { tls }: Route): Effect.Effect<void> => {
    const protection = !wire.hasBegunTls
      ? "is not encrypted"
      : tls?.rejectUnauthorized === false
      ? "is encrypted, and the server's certificate is not checked"
      : `is encrypted, and the server's certificate is checked${tls?.checkServerIdentity ? " but for its name" : ""}`
    const wasExpected = Object.values(url.tlsFiles).some((path) => path !== undefined) || lastProtection !== undefined
    if (protection === lastProtection) return Effect.void
    lastProtection = protection
    const line = `The connection to PostgreSQL ${protection}`
    return wire.hasBegunTls ? Effect.logInfo(line) : wasExpected ? warn(line) : Effect.void
  }

  const openAt = Effect.fnUntraced(function*(host: Host, address: string) {
    const isLocal = isSocketFolder(host)
    const keepAlive = { keepAlive: url.keepAliveMs > 0, keepAliveInitialDelay: url.keepAliveMs }
    const route: Route = {
      socket: isLocal
        ? { path: join(address, `.s.PGSQL.${host.port}`) }
        : { host: address, port: host.port, noDelay: true, ...keepAlive },
      // PostgreSQL has no TLS on a local socket.
      tls: isLocal || url.sslMode === "disable" ? undefined : yield* attempt(() => tlsOf(url, host.name)),
      isTlsOptional: isTlsOptional(url),
      password: yield* attempt(() => passwordFor(host))
    }
    const wires: Array<PostgresWire> = []
    const session = yield* Effect.catch(openBy(route, wires), (error) => {
      const failure = failureOf(error)
      // The server may let us in only without TLS, which it says with 28000. Its other refusals are not about TLS.
      const code = error._tag === "SqlError" ? codeOf(error.reason.cause) : ""
      const isAboutTls = wires[0]?.hasBegunTls && (code === "28000" || /^[A-Z]{3}/.test(code))
      if (!route.isTlsOptional || !isAboutTls || url.channelBinding === "require") return Effect.fail(failure)
      return openBy({ ...route, tls: undefined }, []).pipe(
        Effect.mapError((second) => failed(`${failure.message}. Without TLS: ${failureOf(second).message}`)),
        Effect.tap(() => lastProtection ? Effect.void : warn(`PostgreSQL is used without TLS: ${failure.message}`))
      )
    })
    lastGood = { host, address }
    yield* report(session, route)
    return session
  })

  const openWith = Effect.fnUntraced(function*(host: Host) {
    const found = host.address !== undefined || isSocketFolder(host)
      ? [{ address: host.address ?? host.name }]
      : yield* within(url.connectTimeoutMs, "Looking up its name")(attempt(() => lookup(host.name, { all: true })))
    const addresses = new Set(found.map(({ address }) => address))
    const inOrder = [...addresses].toSorted((a, b) => Number(b === lastGood?.address) - Number(a === lastGood?.address))
    return yield* firstOf(inOrder, (address) => address, (address) => openAt(host, address))
  })

  return Effect.suspend(() => {
    const inOrder = hosts.toSorted((a, b) => Number(b === lastGood?.host) - Number(a === lastGood?.host))
    return firstOf(inOrder, ({ name, port }) => `${name}:${port}`, openWith)
  })
})
