import * as Result from "effect/Result"
import { describe, expect, it } from "vitest"
import { defaultBrokerSettings, resolveSettings, toGiven } from "../../src/schema/settings/BrokerSettings.ts"
import { withoutEffect } from "../../src/schema/settings/review.ts"
import { resolveTopicSettings } from "../../src/schema/settings/TopicSettings.ts"

const resolved = (given) => Result.getOrThrow(resolveSettings(given))
const complaintOf = (result) => Result.getOrThrow(Result.flip(result)).message
const UNLIMITED = { maxConnections: 2 ** 31 - 1, maxCreationRate: 2 ** 31 - 1 }

describe("broker settings", () => {
  it("listen on loopback and advertise nothing by default", () => {
    expect(defaultBrokerSettings).toMatchObject({
      "listeners": [{ name: "PLAINTEXT", host: "127.0.0.1", port: 9092, ...UNLIMITED }],
      "advertised.listeners": [],
      "log.dirs": "data",
      "log.retention.ms": 604_800_000
    })
  })

  it("read values as Kafka does", () => {
    expect(resolved({
      "num.partitions": " +6 ",
      "delete.topic.enable": "FALSE",
      "log.cleanup.policy": "compact, delete,compact",
      "log.cleaner.min.cleanable.ratio": "1e-1",
      "log.retention.bytes": "9223372036854775807"
    })).toMatchObject({
      "num.partitions": 6,
      "delete.topic.enable": false,
      "log.cleanup.policy": ["compact", "delete"],
      "log.cleaner.min.cleanable.ratio": 0.1,
      "log.retention.bytes": 2 ** 63
    })
  })

  it.each([
    [{ "log.retention.hours": "2" }, "log.retention.ms", 7_200_000],
    [{ "log.retention.hours": "2", "log.retention.minutes": "3" }, "log.retention.ms", 180_000],
    [{ "log.retention.minutes": "3", "log.retention.ms": "4" }, "log.retention.ms", 4],
    [{ "log.retention.hours": "-1" }, "log.retention.ms", -1],
    [{ "log.roll.hours": "1" }, "log.roll.ms", 3_600_000],
    [{ "broker.id": "0" }, "node.id", 0],
    [{ "broker.id": "0", "node.id": "7" }, "node.id", 7],
    [{ "log.dir": "a,b" }, "log.dirs", "a,b"],
    [{ "log.dir": "a", "log.dirs": "b, c" }, "log.dirs", "b"]
  ])("take %j to mean %s=%s", (given, key, value) => {
    expect(resolved(given)[key]).toBe(value)
  })

  it("give each listener its address and limits, and leave the controller's out", () => {
    const given = {
      "listeners": "inside://[::1]:0, OUTSIDE://:9094,RAFT://:9093",
      "advertised.listeners": "OUTSIDE://kafka_1.example:19094,RAFT://localhost:9093",
      "listener.security.protocol.map": "inside:PLAINTEXT,OUTSIDE:plaintext,RAFT:SSL",
      "controller.listener.names": "RAFT",
      "listener.name.outside.max.connections": "5",
      "listener.name.outside.max.connection.creation.rate": "2",
      "listener.name.gone.max.connections": "5",
      "listener.name.outside.plain.sasl.jaas.config": "secret",
      "max.connections.per.ip.overrides": "127.0.0.1:3, [::1]:4,::2:5",
      "log.dirs": "a,b"
    }
    const settings = resolved(given)
    expect(settings["listeners"]).toEqual([
      { name: "INSIDE", host: "::1", port: 0, ...UNLIMITED },
      { name: "OUTSIDE", host: "", port: 9094, maxConnections: 5, maxCreationRate: 2 }
    ])
    expect(settings["advertised.listeners"]).toEqual([{ name: "OUTSIDE", host: "kafka_1.example", port: 19094 }])
    expect(settings["max.connections.per.ip.overrides"]).toEqual({ "127.0.0.1": 3, "::1": 4, "::2": 5 })
    expect(withoutEffect(given, settings["listeners"])).toEqual([
      "controller.listener.names",
      "listener.name.gone.max.connections",
      "listener.name.outside.plain.sasl.jaas.config",
      "the RAFT listener",
      "every folder in log.dirs after the first"
    ])
  })

  it.each([
    [{ "num.partitions": "0" }, /"0" for configuration num.partitions: expected a whole number from 1/],
    [{ "num.partitions": "1.5" }, /whole number/],
    [{ "num.partitions": "" }, /whole number/],
    [{ "num.partitions": "3\n4" }, /"3\\n4"/],
    [{ "log.retention.bytes": "9223372036854775808" }, /whole number/],
    [{ "log.cleaner.min.cleanable.ratio": "0,5" }, /from 0 to 1/],
    [{ "log.sync.enable": "yes" }, /true or false/],
    [{ "log.storage": "ssd" }, /one of disk, memory/],
    [{ "log.dirs": `"/var/kafka"` }, /write it without quotes/],
    [{ "num.partitions": "3 # for now" }, /comment on a line of its own/],
    [{ [Buffer.from("node.id", "utf16le").toString()]: "1" }, /not in UTF-8/],
    [{ ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC".repeat(2)]: "" }, /^A line of PEM stands alone[^M]*$/],
    [{ "prot": "1" }, /did you mean port\?/],
    [{ "log.dirs": "" }, /name a folder/],
    [{ "num.partitons": "1" }, /did you mean num.partitions\?/],
    [{ "NUM_PARTITIONS": "1" }, /did you mean num.partitions\?/],
    [{ "listener.name.a.max.conections": "1" }, /did you mean listener.name.a.max.connections\?/],
    [{ "authoriser.class.name": "x" }, /did you mean authorizer.class.name\?/],
    [{ "constructor": "1" }, /Unknown setting "constructor": remove it/],
    [{ "listeners": "localhost:9092" }, /NAME:\/\/host:port/],
    [{ "listeners": "PLAINTEXT://:65536" }, /NAME:\/\/host:port/],
    [{ "listeners": "PLAINTEXT://:1,plaintext://:2" }, /a name of its own/],
    [{ "listeners": "A://:1,B://:1", "listener.security.protocol.map": "A:PLAINTEXT,B:PLAINTEXT" }, /port of its own/],
    [{ "listeners": "CONTROLLER://:9093" }, /add a listener for clients/],
    [{ "listeners": "A://:1" }, /add A:PLAINTEXT to listener.security.protocol.map/],
    [{ "listeners": "PLAINTEXT://:1,SSL://:2" }, /SSL has TLS and no key: set ssl.keystore.location/],
    [{ "listener.security.protocol.map": "PLAINTEXT:TLS" }, /"TLS": give it one of PLAINTEXT, SSL/],
    [{ "create.topic.policy.class.name": "x" }, /checks that this broker cannot make/],
    [{ "advertised.listeners": "PLAINTEXT://0.0.0.0:9092" }, /a host that clients can reach/],
    [{ "advertised.listeners": "OTHER://a:9092" }, /add OTHER to listeners/],
    [{ "max.connections.per.ip.overrides": "localhost" }, /127.0.0.1:200/],
    [{ "max.connections.per.ip": "0" }, /lets nobody in/],
    [{ "group.max.session.timeout.ms": "5" }, /group.min.session.timeout.ms \(6000\) is over/]
  ])("refuse %j in one line", (given, expected) => {
    const complaint = complaintOf(resolveSettings(given))
    expect(complaint).toMatch(expected)
    expect(complaint).not.toContain("\n")
  })

  it("take a program's numbers and booleans", () => {
    expect(toGiven({ "num.partitions": 3, "log.sync.enable": false, "cluster.id": undefined }))
      .toEqual({ "num.partitions": "3", "log.sync.enable": "false" })
  })
})

describe("topic settings", () => {
  it("put a topic's own values over the broker's", () => {
    const broker = resolved({ "log.retention.minutes": "1", "message.max.bytes": "0", "log.cleanup.policy": "compact" })
    expect(Result.getOrThrow(resolveTopicSettings(broker, { "cleanup.policy": "", "min.insync.replicas": "2" })))
      .toMatchObject({
        "retention.ms": 60_000,
        "max.message.bytes": 0,
        "cleanup.policy": [],
        "segment.ms": 604_800_000
      })
  })

  it.each([
    [{ "retention.m": "1" }, /^Unknown topic config name: retention.m. Did you mean retention.ms\?$/],
    [{ "toString": "1" }, /^Unknown topic config name: toString$/],
    [{ "segment.bytes": "1048575" }, /from 1048576/],
    [{ "cleanup.policy": "compact,keep" }, /compact, delete/],
    [{ "min.insync.replicas": "0" }, /from 1/],
    [{ "remote.storage.enable": "true" }, /no tiered storage/],
    [{ "min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1" }, /is over max.compaction.lag.ms/]
  ])("refuse %j", (overrides, expected) => {
    expect(complaintOf(resolveTopicSettings(defaultBrokerSettings, overrides))).toMatch(expected)
  })
})
