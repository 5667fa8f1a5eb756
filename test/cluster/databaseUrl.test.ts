/** How a database's URL is read. cluster/databaseUrls.test.ts tries them on a server. */
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import { expect, it } from "vitest"
import { passwordIn, readDatabaseUrl } from "../../src/cluster/postgres/databaseUrl.ts"
import { range, seeded } from "../log/support.ts"

const SECRET = "hunter2"
const attempt = (rest, env = {}) => readDatabaseUrl(Redacted.make(`postgres://${rest}`), env)
const read = (rest, env) => {
  const url = Result.getOrThrow(attempt(rest, env))
  const places = url.hosts.map(({ address, name, port }) => [name, address, port].filter(Boolean).join(" "))
  return { ...url, places, password: url.password && Redacted.value(url.password) }
}

it.for([
  ["", { places: ["localhost 5432"], user: undefined, sslMode: "prefer", applicationName: "effect-broker" }],
  ["a,b:1,[::1]:2,[fe80::1%25lo]/d", { places: ["a 5432", "b 1", "::1 2", "fe80::1%lo 5432"], database: "d" }],
  ["x:9/d?host=a,/run/b&port=7&dbname=e", { places: ["a 7", "/run/b 7"], database: "e" }],
  ["a,b?hostaddr=127.0.0.1,", { places: ["a 127.0.0.1 5432", "b 5432"] }],
  ["u:a:b@c+d@h/my%2Fdb", { user: "u", password: "a:b@c+d", places: ["h 5432"], database: "my/db" }],
  ["h?user=me@example.com&password=100%", { user: "me@example.com", password: "100%" }],
  ["h?sslrootcert=/a+b%20c&options=-c+x%3D1", { tlsFiles: { sslrootcert: "/a+b c" }, options: "-c x=1" }],
  ["h/d?sslmode=require&\r\n", { sslMode: "require", warnings: [] }],
  ["h?ssl=true", { sslMode: "require" }],
  ["h?sslmode=prefer&ssl=1", { sslMode: "require" }],
  ["h?sslmode=verify-ca&ssl=true", { sslMode: "verify-ca" }],
  ["h?ssl=false", { sslMode: "disable" }],
  ["h?connect_timeout=0&keepalives=0", { connectTimeoutMs: 60_000, keepAliveMs: 0 }],
  ["h?connect_timeout=9&keepalives_idle=30", { connectTimeoutMs: 9000, keepAliveMs: 30_000 }],
  ["h?require_auth=!none,!password,!md5", { logins: ["scram-sha-256", "gss", "sspi", "oauth"] }],
  ["h?gssencmode=disable&requirepeer=postgres&load_balance_hosts=random", { shufflesHosts: true }]
])("reads %j", ([rest, expected]) => expect(read(rest)).toMatchObject(expected))

it("takes from the environment only what the URL leaves out, and says if that is where to connect", () => {
  const env = { PGHOST: "e", PGPORT: "1", PGUSER: "e", PGPASSWORD: "e", PGDATABASE: "e", PGSSLMODE: "verify-full" }
  expect(read("u:p@h:2/d?sslmode=disable", env)).toMatchObject(
    { places: ["h 2"], user: "u", password: "p", database: "d", sslMode: "disable", warnings: [] }
  )
  expect(read("u@h?ssl=false", env)).toMatchObject({
    places: ["h 1"],
    password: "e",
    sslMode: "verify-full",
    warnings: [expect.stringContaining("PGPORT, PGDATABASE")]
  })
  expect(read("h", { PGSSLMODE: "", PGSERVICE: "" }).sslMode).toBe("prefer")
})

it.for([
  ["schema=public", `"schema"`],
  ["tcp_user_timeout=5", `"tcp_user_timeout"`],
  ["sslcompression=0", `"sslcompression"`],
  ["password=a+b", "%2B"],
  [`password=a&${SECRET}`, "after the password"],
  [`password=a#${SECRET}`, "%23"]
])("warns of ?%s", ([query, warning]) => {
  const { warnings } = read(`u@h/d?${query}`)
  expect(warnings).toEqual([expect.stringContaining(warning)])
  expect(warnings[0]).not.toContain(SECRET)
})

it.for([
  "sslmode=",
  "sslmode",
  `sslmode=${SECRET}`,
  "sslMode=require",
  "slmode=require",
  "amp;sslmode=require",
  "application_name=a?sslmode=require",
  "schema=a;sslmode=require",
  "tls=true",
  "ssl=yes",
  "sslmode=disable&ssl=true",
  "sslrootcert=system&sslmode=prefer",
  "sslnegotiation=direct",
  "sslcertmode=require",
  "ssl_min_protocol_version=SSLv3",
  "ssl_max_protocol_version=TLSv1.1",
  "channel_binding=require&sslmode=disable",
  "require_auth=md5,!password",
  "gssencmode=require",
  "requirepeer=postgres&host=/run",
  "service=main",
  `scram_client_key=${SECRET}`,
  "oauth_issuer=x",
  "min_protocol_version=3.2",
  "target_session_attrs=standby",
  "port=1,2",
  "port=65536",
  "hostaddr=name",
  "host=@abstract",
  "user=a%00b",
  "connect_timeout=soon"
])("refuses ?%s by name", (query) => {
  const { message } = attempt(`u:${SECRET}@h/d?${query}`).failure
  expect(message).toMatch(new RegExp(`^"?${query.split("=")[0]}"? in the database's URL`))
  expect(message).not.toContain(SECRET)
})

it.for(["PGSSLMODE=on", "PGGSSENCMODE=require", "PGSERVICE=main", "PGSSLCERTMODE=require"])("refuses %s", (line) => {
  const [name, value] = line.split("=")
  expect(attempt("h/d", { [name]: value }).failure.message).toMatch(new RegExp(`^${name} `))
})

it.for(["h/d#?sslmode=require", `u:@/?${SECRET}=@h/d`, `u:1/${SECRET}=@h/d`, "u:%@h", "::1/d"])(
  "refuses %s",
  (rest) => {
    expect(attempt(rest).failure.message).toContain("must look like")
  }
)

it("never takes a piece of an unescaped password for anything else", () => {
  const random = seeded(1)
  const pieces = ["/", "?", "#", "@", ":", ",", "&", "=", "%", "[", "]", "+", " ", "1", SECRET]
  let readCount = 0
  for (const _ of range(5000)) {
    const password = range(5).map(() => pieces[Math.floor(random() * pieces.length)]).join("")
    const outcome = attempt(`u:${password}@h/d`)
    expect(JSON.stringify(outcome.failure?.message ?? outcome.success), password).not.toContain(SECRET)
    readCount += Number(Result.isSuccess(outcome))
  }
  expect(readCount).toBeGreaterThan(500)
})

it("finds a password in a password file", () => {
  const file = "\uFEFFh:1:d:u:first\r\n#h:2:d:u:comment\n\nh:2:d\n\\:\\:1:*:*:u:a\\:b\\\\:rest\n*:*:*:u:any"
  const find = (...wanted) => Redacted.value(passwordIn(file, wanted))
  expect([find("h", "1", "d", "u"), find("::1", "2", "d", "u"), find("#h", "2", "d", "u")]).toEqual(
    ["first", "a:b\\", "any"]
  )
  expect(passwordIn(file, ["h", "1", "d", "other"])).toBeUndefined()
})
