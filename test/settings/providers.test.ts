import { afterAll, describe, expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Result } from "effect"
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { onTestFinished } from "vitest"
import { readCommandLine } from "../../src/cli/commandLine.ts"
import { gatherSettings } from "../../src/cli/gatherSettings.ts"
import { Broker } from "../../src/effect.ts"
import { startBroker } from "../../src/index.ts"
import { DescribeConfigs, IncrementalAlterConfigs } from "../../src/schema/messages/cluster.ts"
import { resolveSettings } from "../../src/schema/settings/BrokerSettings.ts"
import { PROVIDED_FILE_BYTES_MAX } from "../../src/settings/configProviders.ts"
import { resolvePlaceholders } from "../../src/settings/resolvePlaceholders.ts"
import { open, portOf } from "../embedding/support.ts"
import { plainLogin } from "../security/authentication/support.ts"
import { MAIN, startProgram } from "../support/program.ts"
import { openClient } from "../support/WireClient.ts"

const folder = mkdtempSync(join(tmpdir(), "effect-broker-secrets-"))
afterAll(() => rmSync(folder, { recursive: true }))

const save = (name: string, content: string | Buffer) => {
  const path = join(folder, name)
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
  return path
}
const secrets = save("open/secrets", "pw=hunter2\ncount=3\nnested=${env:PW}$&")
save("open/pw", "hunter2\n")
save("open-not/pw", "hunter2")
symlinkSync(join(folder, "open-not/pw"), join(folder, "open/link"))

const PACKAGE = "org.apache.kafka.common.config.provider"
const PROVIDERS = {
  "config.providers": "file, dir,env",
  "config.providers.file.class": `${PACKAGE}.FileConfigProvider`,
  "config.providers.dir.class": `${PACKAGE}.DirectoryConfigProvider`,
  "config.providers.env.class": `${PACKAGE}.EnvVarConfigProvider`
}
const JAAS = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
const plain = (password: string) => ({
  "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
  "sasl.enabled.mechanisms": "PLAIN",
  "connection.failed.authentication.delay.ms": "0",
  [JAAS]: `a.B required user_admin="${password}";`
})
const FROM_FILE = `\${file:${secrets}:pw}`
const ENVIRONMENT = { PW: "hunter2", KAFKA_LISTENERS: "PLAINTEXT://${env:HOST}:9092", HOST: "localhost" }

const resolved = (given) =>
  Effect.flatMap(resolvePlaceholders(given, ENVIRONMENT), (all) => Effect.fromResult(resolveSettings(all)))
const passwordOf = async (text: string, more = {}) =>
  (await Effect.runPromise(resolved({ ...PROVIDERS, ...plain(text), ...more })))["listeners"][0].plainUsers.get("admin")
const refusalOf = async (given) => {
  const { message } = await Effect.runPromise(Effect.flip(resolved(given)))
  expect(message).not.toMatch(/hunter2|\n/i)
  return message
}

it("puts each placeholder's value in its place, and does not look into that value", async () => {
  expect(await passwordOf(`${FROM_FILE}-\${dir:${folder}/open:pw}-\${env:PW}-\${file:${secrets}:nested}`))
    .toBe("hunter2-hunter2-hunter2-${env:PW}$&")
})

it.each([
  ["file", "\uFEFFpw=clé#1\r\nother=x\r\n"],
  ["file", "# Ours\n\n  pw : clé#1"],
  ["file", "pw=old\rpw cl\\u00e9\\\n  #1\n"],
  ["dir", "clé#1"],
  ["dir", "clé#1\n"],
  ["dir", "\uFEFFclé#1\r\n\r\n"]
])("reads for the %s provider a file saved as %j", async (provider, content) => {
  const path = save("saved/pw", content)
  expect(await passwordOf(`\${${provider}:${provider === "dir" ? dirname(path) : path}:pw}`)).toBe("clé#1")
})

it.each([
  ["UTF-16", Buffer.from("\uFEFFpw=hunter2", "utf16le"), /not in UTF-8/],
  ["UTF-16 with no mark", Buffer.from("pw=hunter2", "utf16le"), /not in UTF-8/],
  ["Latin-1", Buffer.from("pw=hunter2é", "latin1"), /not in UTF-8/],
  ["a lone backslash", "pw=\\uhunter2", /backslash in it twice/],
  ["quotes", `pw="hunter2"`, /with any quotes that it has/],
  ["a bare value", "hunter2", /no such key/],
  ["too much", Buffer.alloc(PROVIDED_FILE_BYTES_MAX + 1, "a"), /over 1048576 bytes/]
])("names the cause for a file with %s", async (_, content, expected) => {
  expect(await refusalOf({ ...PROVIDERS, ...plain(`\${file:${save("saved/bad", content)}:pw}`) })).toMatch(expected)
})

describe("a placeholder that cannot be resolved", () => {
  const BOUNDS = {
    "config.providers.file.param.allowed.paths": `${folder}/open`,
    "config.providers.dir.param.allowed.paths": `${folder}/saved/..//open/`,
    "config.providers.env.param.allowlist.pattern": "P[A-Z]"
  }

  it.each([
    ["${vault:a:b}", /does not list "vault"/],
    ["${file:@/open/absent:pw}", /no such file/],
    ["${file:@/open:pw}", /a folder where a file is needed/],
    ["${file:@/open/secrets:constructor}", /no such key/],
    ["${file:pw}", /PROVIDER:FILE:KEY/],
    ["${file:@/open/../open-not/pw:hunter}", /outside config.providers.file.param.allowed.paths/],
    ["${dir:@/open-not:pw}", /outside/],
    ["${dir:@/open:link}", /outside/],
    ["${dir:@/open:../open-not/pw}", /that very folder/],
    ["${env:PX}", /not set/],
    ["${env:PWD}", /does not match config.providers.env.param.allowlist.pattern/],
    ["${env:PW:-default}", /no path or default/]
  ])("is refused by name: %s", async (text, expected) => {
    const placeholder = text.replace("@", folder)
    mkdirSync(join(folder, "saved"), { recursive: true })
    const message = await refusalOf({ ...PROVIDERS, ...BOUNDS, ...plain(placeholder) })
    expect(message).toContain(`Cannot resolve "${placeholder}" in ${JAAS}`)
    expect(message).toMatch(expected)
  })

  it.each([
    [plain(FROM_FILE), /config.providers does not list "file"/],
    [{ "sasl.first.user": "admin:${env:PW}", "config.providers": "env" }, /config.providers.env.class is not set/],
    [{ ...PROVIDERS, ...plain("${env:PW") }, /broken placeholder/],
    [{ ...PROVIDERS, ...plain("${hunter2}") }, /broken placeholder/],
    [{ ...PROVIDERS, "config.providers.env.class": "a.VaultProvider" }, /"a.VaultProvider".*runs only/],
    [{ ...PROVIDERS, "config.providers.dir.allowed.paths": "/" }, /mean config.providers.dir.param.allowed.paths\?/],
    [{ ...PROVIDERS, "config.providers.dir.param.allowed.paths": "a" }, /an absolute path/],
    [{ ...PROVIDERS, "config.providers.env.param.allowlist.pattern": "*" }, /cannot be read/]
  ])("or a provider that cannot be run, stops the start: %#", async (given, expected) => {
    expect(await refusalOf(given)).toMatch(expected)
  })

  it("does no harm in a setting that is never read, and what is allowed is read", async () => {
    expect(await passwordOf(`${FROM_FILE}\${env:PW}`, { ...BOUNDS, "confluent.license": "${vault:a:b}" }))
      .toBe("hunter2hunter2")
  })
})

it.each([
  ["num.partitions", "@"],
  ["listeners", "PLAINTEXT://:1,@"],
  ["listener.security.protocol.map", "SASL_PLAINTEXT:@"],
  ["listener.name.sasl_plaintext.sasl.enabled.mechanisms", "PLAIN,@"],
  ["ssl.principal.mapping.rules", "RULE:@(/x/"],
  ["super.users", "@"],
  ["sasl.first.user", "hunter2@"]
])("shows the placeholder, and not the secret, when it refuses %s", async (key, text) => {
  expect(await refusalOf({ ...PROVIDERS, ...plain("x"), [key]: text.replace("@", FROM_FILE) })).toContain(FROM_FILE)
})

it("shows the placeholder where a secret was taken for a file's name", async () => {
  const settings = { ...PROVIDERS, "listeners": "SSL://127.0.0.1:0", "ssl.keystore.location": FROM_FILE }
  await expect(startBroker({ settings })).rejects.toThrow(`Cannot use ssl.keystore.location "${FROM_FILE}"`)
})

it.live("describes provided numbers, and no provided text", () =>
  Effect.gen(function*() {
    const count = `\${file:${secrets}:count}`
    const texts = { "super.users": `User:${FROM_FILE}`, "http.allowed.hosts": FROM_FILE }
    const settings = { ...PROVIDERS, ...texts, "ssl.key.password": FROM_FILE, "num.partitions": count }
    const { client } = yield* open({ settings })
    const resources = [{ resourceType: 4, resourceName: "1", configurationKeys: null }]
    const [{ configs }] = (yield* client.call(DescribeConfigs, { resources, includeSynonyms: true })).results
    expect(Object.fromEntries(configs.map(({ name, value }) => [name, value])))
      .toMatchObject({ ...texts, "ssl.key.password": null, "num.partitions": "3" })
    expect(JSON.stringify(configs)).not.toContain("hunter2")
  }))

it("moves a port whose address comes from a provider that a later option declares", async () => {
  const args = ["--port", "5", ...Object.entries(PROVIDERS).flatMap((pair) => ["--override", pair.join("=")])]
  const given = await Effect.runPromise(
    Effect.flatMap(readCommandLine(args), (all) => gatherSettings(all, ENVIRONMENT))
  )
  expect(Result.getOrThrow(resolveSettings(given))["listeners"]).toMatchObject([{ host: "localhost", port: 5 }])
})

describe("the password is the secret, and not its placeholder", () => {
  const settings = { ...PROVIDERS, ...plain(FROM_FILE), "log.storage": "memory", "num.network.threads": 0 }
  const expectLogins = Effect.fnUntraced(function*(broker) {
    const logIn = (password) => Effect.flatMap(openClient(portOf(broker)), (to) => plainLogin(to, "admin", password))
    expect([(yield* logIn("hunter2")).errorCode, (yield* logIn(FROM_FILE)).errorCode]).toEqual([0, 58])
  })

  it.live.each(["layer", "layerConfig", "layerTest"])(
    "in Broker.%s",
    (name) => Effect.flatMap(Layer.build(Broker[name]({ settings })), (all) => expectLogins(Context.get(all, Broker)))
  )

  it("in startBroker, whose log says nothing of either", async () => {
    const log = []
    const broker = await startBroker({ settings, log: (line) => log.push(line) })
    onTestFinished(() => broker.close())
    await Effect.runPromise(Effect.scoped(expectLogins(broker)))
    expect(log.join()).not.toMatch(/hunter2|config\.providers/)
  })

  it("in the program, and in the properties of its subcommands", async () => {
    const { "config.providers": names, [JAAS]: line, ...overrides } = settings
    const env = { KAFKA_CONFIG_PROVIDERS: names, PW: "hunter2" }
    const broker = await startProgram({ args: [save("server.properties", `${JAAS}=${line}`)], overrides, env })
    onTestFinished(() => broker.close())
    await Effect.runPromise(Effect.scoped(expectLogins(broker)))
    const properties = Object.entries({
      ...PROVIDERS,
      "security.protocol": "SASL_PLAINTEXT",
      "sasl.mechanism": "PLAIN",
      "sasl.jaas.config": `a.B required username="admin" password="\${env:PW}";`
    })
    const file = save("client.properties", properties.map((pair) => pair.join("=")).join("\n"))
    const args = [MAIN, "topics", "--json", "-b", broker.bootstrap, "--command-config", file]
    expect(await promisify(execFile)(process.execPath, args, { env })).toMatchObject({ stderr: "" })
    expect(broker.output()).not.toContain("hunter2")
  })
})

it.live("lets no client have a file read by changing a setting", () =>
  Effect.gen(function*() {
    const { client } = yield* open({ settings: PROVIDERS, topics: { t: {} } })
    const value = `\${file:${secrets}:count}`
    const { responses } = yield* client.call(IncrementalAlterConfigs, {
      resources: [[4, "1", "log.retention.ms"], [2, "t", "retention.ms"], [4, "", "config.providers"]]
        .map(([resourceType, resourceName, name]) => ({
          resourceType,
          resourceName,
          configs: [{ name, configOperation: 0, value }]
        }))
    })
    expect(responses.map(({ errorMessage }) => errorMessage)).toEqual([
      expect.stringContaining("a placeholder is resolved only"),
      expect.stringContaining("a placeholder is resolved only"),
      expect.stringContaining("Cannot update these configs dynamically")
    ])
  }))
