/** URLs and PG* variables against a PostgreSQL with TLS and a local socket, beside what libpq makes of them. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as Redacted from "effect/Redacted"
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { connect as dial, createServer } from "node:net"
import { join } from "node:path"
import * as Tls from "node:tls"
import { afterEach, beforeAll, expect, inject, it, onTestFinished, vi } from "vitest"
import { eventually } from "../interop/support/process.ts"
import { freePort, scratchFolder } from "../interop/support/scratch.ts"
import { connect } from "../src/cluster/postgres/postgres.ts"
import { startProgram } from "../test/support/program.ts"
import { createDatabase, databaseUrl, HOST, PASSWORD, query, startPostgresWith } from "./support/servers.ts"

const fixture = (name) =>
  readFileSync(join(import.meta.dirname, "../test/security/authentication/certificates", name), "utf8")
const FILES = ["ca.crt", "other-ca.crt", "renewed.pem", "alice.pem", "mallory.pem", "encrypted.pem"]
const ROLES = ["only_tls", "only_clear", "trusted", "plain", `"Alice"`, "renewed"]
const HBA = `
local all all scram-sha-256
hostssl all Alice,renewed ${HOST}/32 cert
hostssl all only_tls ${HOST}/32 scram-sha-256
hostnossl all only_clear ${HOST}/32 scram-sha-256
host all trusted ${HOST}/32 trust
host all plain ${HOST}/32 password
host all postgres,"o:d@d/" ${HOST}/32 scram-sha-256
`
const IS_ENCRYPTED = "select ssl::text from pg_stat_ssl where pid = pg_backend_pid()"

let server
let names
beforeAll(async () => {
  server = await startPostgresWith({
    files: {
      ...Object.fromEntries(FILES.map((name) => [name, fixture(name)])),
      "server.pem": fixture("renewed.pem"),
      "pg_hba.conf": HBA,
      "windows.crt": `\uFEFF${fixture("other-ca.crt")}${fixture("ca.crt")}`.replaceAll("\n", "\r\n"),
      "passwords": `# comment\nelsewhere:*:*:*:wrong\r\n*:*:postgres:postgres:${PASSWORD}\r\n`
    },
    settings: { ssl: "on", ssl_cert_file: "server.pem", ssl_key_file: "server.pem", ssl_ca_file: "ca.crt" }
  })
  const sql = (text) => Effect.runPromise(query(databaseUrl(server.port, "postgres"), text))
  for (const role of ROLES) await sql(`create user ${role} superuser password '${PASSWORD}'`)
  await sql(`create user "o:d@d/" superuser password 'p@ss:/?#% +é'`)
  const withoutTls = inject("ports").postgres
  names = {
    AT: `${PASSWORD}@${HOST}:${server.port}/postgres`,
    NO_TLS: `${PASSWORD}@${HOST}:${withoutTls}/${await createDatabase(withoutTls)}`,
    SECRET: PASSWORD,
    PORT: server.port,
    CLOSED: await freePort(),
    DATA: server.data,
    FOLDER: server.folder,
    ESCAPED: encodeURIComponent(server.folder)
  }
})
afterEach(() => vi.unstubAllEnvs())

const fill = (text) => text.replace(/\$([A-Z_]+)/g, (_, name) => names[name])

/** Yields "TLS", "clear" or the refusal, and what was logged. */
const outcomeOf = async (url, env = {}, sql = IS_ENCRYPTED) => {
  for (const [name, value] of Object.entries({ HOME: server.folder, ...env })) vi.stubEnv(name, value)
  const logged = []
  const outcome = await connect(Redacted.make(url), { sqlStatementsTotal: 0 }).pipe(
    Effect.flatMap(({ run }) => run({ sql, lane: "bulk", encode: () => [], decode: (rows) => rows }, [])),
    Effect.match({
      onSuccess: ([row]) => row.ssl === "true" ? "TLS" : row.text ?? "clear",
      onFailure: (e) => e.message
    }),
    Effect.scoped,
    Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(String(message)))])),
    Effect.runPromise
  )
  expect(outcome + logged.join()).not.toContain(PASSWORD)
  return { outcome, logged: logged.join("\n") }
}

/** A line is some variables and then a URL without its scheme. A pattern stands for a refusal. */
const check = async (line, expected, ofLibpq = expected instanceof RegExp ? "refused" : expected) => {
  const words = fill(line).split(" ")
  const url = `postgres://${words.pop()}`
  const env = Object.fromEntries(words.map((word) => word.split("=")))
  expect((await outcomeOf(url, env)).outcome).toEqual(
    expected instanceof RegExp ? expect.stringMatching(expected) : expected
  )
  const { code, stdout } = await server.psql(url, IS_ENCRYPTED, env)
  expect(code !== 0 ? "refused" : stdout === "true\n" ? "TLS" : "clear").toBe(ofLibpq)
}

const CA = "sslrootcert=$DATA/ca.crt"
const MISNAMED = "postgres:$SECRET@other.invalid:$PORT/postgres?hostaddr=127.0.0.1"

it.for([
  ["postgres:$AT", "TLS"],
  ["postgres:$NO_TLS", "clear"],
  ["postgres:$AT?sslmode=disable", "clear"],
  ["postgres:$AT?sslmode=prefer", "TLS"],
  ["only_clear:$AT?sslmode=prefer", "clear"],
  ["only_tls:$AT?sslmode=allow", "TLS"],
  ["only_tls:$AT?sslmode=disable", /pg_hba/],
  ["postgres:wrong$AT", /password authentication failed/],
  [`postgres:$AT?ssl=true&${CA}`, "TLS"],
  ["postgres:$NO_TLS?ssl=true", /does not support TLS/],
  ["postgres:$NO_TLS?requiressl=1", /does not support TLS/],
  ["PGSSLMODE=require postgres:$NO_TLS", /does not support TLS/],
  ["PGREQUIRESSL=1 postgres:$NO_TLS", /does not support TLS/],
  ["PGSSLMODE=disable postgres:$NO_TLS?ssl=true", /does not support TLS/],
  ["PGSSLMODE=require postgres:$NO_TLS?sslmode=disable", "clear"],
  ["PGSSLMODE=verify-full PGSSLROOTCERT=$DATA/ca.crt postgres:$AT", "TLS"],
  ["postgres:$AT?sslmode=verify-full&sslrootcert=$DATA/windows.crt", "TLS"],
  ["postgres:$AT?sslmode=require&sslrootcert=$DATA/other-ca.crt", /authority with sslrootcert/],
  ["postgres:$AT?sslmode=verify-ca&sslrootcert=$DATA/other-ca.crt", /authority with sslrootcert/],
  ["postgres:$AT?sslmode=verify-ca", /authority with sslrootcert/],
  ["postgres:$AT?sslrootcert=system", /authority with sslrootcert/],
  ["postgres:$AT?sslmode=verify-full&sslrootcert=$DATA/missing", /sslrootcert cannot be read/],
  ["postgres:$AT?sslmode=verify-full&sslrootcert=$DATA/PG_VERSION", /sslrootcert must be in PEM/],
  [`${MISNAMED}&sslmode=verify-ca&${CA}`, "TLS"],
  [`${MISNAMED}&sslmode=verify-full&${CA}`, /does not match.*verify-ca/],
  [`postgres:$SECRET@localhost:$PORT/postgres?sslmode=verify-full&${CA}&sslsni=0`, "TLS"],
  [`postgres:$AT?sslmode=require&${CA}&sslnegotiation=direct`, "TLS"],
  ["Alice:$AT?sslcert=$DATA/alice.pem&sslkey=$DATA/alice.pem", "TLS"],
  ["Alice:$AT?sslcert=$DATA/alice.pem&sslkey=$DATA/alice.pem&sslcertmode=disable", /client certificate/],
  ["Alice:$AT?sslcert=$DATA/mallory.pem&sslkey=$DATA/mallory.pem", /PostgreSQL: /],
  ["renewed:$AT?sslcert=$DATA/encrypted.pem&sslkey=$DATA/encrypted.pem&sslpassword=key-secret", "TLS"],
  ["renewed:$AT?sslcert=$DATA/encrypted.pem&sslkey=$DATA/encrypted.pem&sslpassword=$SECRET", /sslpassword/],
  ["postgres:$AT?channel_binding=require", "TLS"],
  [`postgres:$AT?sslmode=require&${CA}&channel_binding=require&require_auth=scram-sha-256`, "TLS"],
  ["postgres:wrong$AT?channel_binding=require", /password authentication failed/],
  ["postgres:$NO_TLS?channel_binding=require", /channel_binding is required/],
  ["PGCHANNELBINDING=require trusted:$AT", /channel_binding is required/],
  ["plain:$AT?channel_binding=require", /channel_binding is required/],
  ["postgres:$AT?require_auth=md5,scram-sha-256", "TLS"],
  ["plain:$AT?require_auth=!password", /require_auth rules out.*password/],
  ["PGREQUIREAUTH=scram-sha-256 trusted:$AT", /require_auth rules out.*none/],
  ["trusted:$AT?require_auth=none", "TLS"],
  ["postgres:$SECRET@$ESCAPED:$PORT/postgres", "clear"],
  ["postgres:$SECRET@/postgres?host=$FOLDER&port=$PORT&sslmode=require", "clear"],
  ["PGHOST=$FOLDER PGPORT=$PORT PGUSER=postgres PGPASSWORD=$SECRET PGDATABASE=postgres ", "clear"],
  ["postgres:$SECRET@127.0.0.1:$CLOSED,127.0.0.1:$PORT/postgres?target_session_attrs=read-write", "TLS"],
  ["postgres:$SECRET@[::ffff:127.0.0.1]:$PORT/postgres", "TLS"],
  ["o%3Ad%40d%2F:p%40ss%3A%2F%3F%23%25%20+%C3%A9@127.0.0.1:$PORT/postgres", "TLS"],
  ["postgres@127.0.0.1:$PORT/postgres?passfile=$DATA/passwords", "TLS"]
])("as libpq does: %s", ([line, expected]) => check(line, expected))

it.for([
  ["postgres:$AT?sslmode=require", /authority with sslrootcert/, "TLS"],
  [`${MISNAMED}&sslmode=require&${CA}`, /does not match/, "TLS"],
  ["postgres:$AT?sslmode=allow", "TLS", "clear"],
  ["postgres:$AT?sslmode=no-verify", "TLS", "refused"],
  ["postgres:$NO_TLS?sslmode=no-verify", /does not support TLS/, "refused"],
  ["postgres:$AT?schema=public", "TLS", "refused"]
])("unlike libpq: %s", ([line, expected, ofLibpq]) => check(line, expected, ofLibpq))

it("takes the files in the home folder that libpq would", async () => {
  const HOME = scratchFolder()
  mkdirSync(join(HOME, ".postgresql"))
  const files = { "root.crt": "ca.crt", "postgresql.crt": "alice.pem", "postgresql.key": "alice.pem" }
  for (const [name, source] of Object.entries(files)) writeFileSync(join(HOME, ".postgresql", name), fixture(source))
  writeFileSync(join(HOME, ".pgpass"), `*:*:*:postgres:${PASSWORD}`)
  for (const user of ["Alice", "postgres"]) {
    const url = `postgres://${user}@${HOST}:${server.port}/postgres?sslmode=verify-full`
    expect((await outcomeOf(url, { HOME })).outcome).toBe("TLS")
  }
})

it("the program takes a private authority from NODE_EXTRA_CA_CERTS", async () => {
  const program = await startProgram({
    args: ["--storage", fill("postgres://only_tls:$AT?sslmode=require&channel_binding=require")],
    env: { NODE_EXTRA_CA_CERTS: join(server.data, "ca.crt") }
  })
  onTestFinished(program.close)
  expect(program.output()).toMatch(/certificate is checked$/m)
  expect(await program.stop()).toBe(0)
})

it("says how well the connection is protected", async () => {
  const logOf = async (line) => (await outcomeOf(fill(`postgres://${line}`))).logged
  expect(await logOf(`postgres:$AT?sslmode=verify-ca&${CA}`)).toMatch(/^[^\n]*checked but for its name$/)
  expect(await logOf("postgres:$AT")).toContain("not checked")
  expect(await logOf("only_clear:$AT")).toMatch(/without TLS.*pg_hba/)
  expect(await logOf(`postgres:$NO_TLS?${CA}`)).toContain("not encrypted")
  expect(await logOf("postgres:$NO_TLS")).toBe("")
})

it("passes on options, the application's name and the versions of TLS", async () => {
  const url = fill("postgres://postgres:$AT?options=-c+work_mem%3D5MB&ssl_max_protocol_version=TLSv1.2")
  const sql = `select concat_ws(' ', current_setting('work_mem'), current_setting('application_name'), version) as text
    from pg_stat_ssl where pid = pg_backend_pid()`
  expect((await outcomeOf(url, { PGAPPNAME: "east" }, sql)).outcome).toBe("5MB east TLSv1.2")
})

it("cancels a slow statement over TLS, and keeps its connection", async () => {
  const statement = (sql) => ({ sql, lane: "bulk", encode: () => [], decode: (rows) => rows })
  const backend = statement("select pg_backend_pid()")
  const sleepers = query(
    databaseUrl(server.port, "postgres"),
    "select from pg_stat_activity where wait_event = 'PgSleep'"
  )
  await Effect.runPromise(Effect.scoped(Effect.gen(function*() {
    const { run } = yield* connect(Redacted.make(fill("postgres://postgres:$AT?channel_binding=require")), {})
    const before = yield* run(backend, [])
    expect((yield* Effect.flip(run(statement("select pg_sleep(50)"), [], 100))).message).toContain("took more")
    yield* Effect.repeat(sleepers, { until: (rows) => rows.length === 0 })
    expect(yield* run(backend, [])).toEqual(before)
  })))
})

it("channel binding finds out a relay that ends TLS with a certificate of its own", async () => {
  const secureContext = Tls.createSecureContext({ key: fixture("alice.pem"), cert: fixture("alice.pem") })
  const middle = createServer((client) =>
    client.on("error", () => {}).once("data", (request) => {
      const upstream = dial(server.port, HOST).on("error", () => {})
      upstream.write(request)
      upstream.once("data", (answer) => {
        client.write(answer)
        const inner = new Tls.TLSSocket(client, { isServer: true, secureContext }).on("error", () => {})
        inner.pipe(Tls.connect({ socket: upstream, rejectUnauthorized: false }).on("error", () => {})).pipe(inner)
      })
    })
  )
  await new Promise((resolve) => middle.listen(0, HOST, resolve))
  onTestFinished(() => void middle.close())
  const line = `postgres:$SECRET@${HOST}:${middle.address().port}/postgres`
  expect((await outcomeOf(fill(`postgres://${line}`))).outcome).toBe("TLS")
  await check(`${line}?channel_binding=require`, /channel binding check failed/)
})

it("binds to a certificate that is signed with SHA-384, and obeys a list that revokes it", async () => {
  const issue = "req -x509 -nodes -sha384 -newkey ec -pkeyopt ec_paramgen_curve:P-384"
  await server.write({ "index": "", "ca.conf": "[ca]\ndefault_ca=a\n[a]\ndatabase=index\ndefault_md=sha256\n" })
  await server.openssl(`${issue} -subj /CN=root -keyout root.key -out root.crt`)
  await server.openssl(`${issue} -subj /CN=localhost -CA root.crt -CAkey root.key -keyout new.key -out new.crt`)
  const authority = "ca -config ca.conf -cert root.crt -keyfile root.key"
  await server.openssl(`${authority} -gencrl -crldays 1 -out before.crl`)
  await server.openssl(`${authority} -revoke new.crt`)
  await server.openssl(`${authority} -gencrl -crldays 1 -out after.crl`)
  const read = (name) => readFileSync(join(server.data, name), "utf8")
  const hash = (await server.openssl("crl -in after.crl -hash -noout")).trim()
  await server.write({ "server.pem": read("new.key") + read("new.crt"), [`${hash}.r0`]: read("after.crl") })
  await Effect.runPromise(query(databaseUrl(server.port, "postgres"), "select pg_reload_conf()"))

  const line = "postgres:$SECRET@localhost:$PORT/postgres?sslmode=verify-full&sslrootcert=$DATA/root.crt"
  await eventually("the new certificate", async () => (await outcomeOf(fill(`postgres://${line}`))).outcome === "TLS")
  await check(`${line}&channel_binding=require&sslcrl=$DATA/before.crl`, "TLS")
  await check(`${line}&sslcrl=$DATA/after.crl`, /revoked/)
  await check(`${line}&sslcrldir=$DATA`, /revoked/)
})
