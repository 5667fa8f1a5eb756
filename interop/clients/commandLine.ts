/** The clients that are programs already: kcat, and Kafka's console producer and consumer. */
import { java, kafkaClasspath, kafkaTool } from "../support/java.ts"
import { kcat } from "../support/kcat.ts"
import { run, start } from "../support/process.ts"
import { allCodecs, type Client, memberOf } from "./Client.ts"

const each = (flag: string, values: ReadonlyArray<string>) => values.flatMap((value) => [flag, value])

const kcatSettings = [
  "auto.offset.reset=earliest",
  "auto.commit.interval.ms=500",
  "session.timeout.ms=10000",
  "heartbeat.interval.ms=500",
  "reconnect.backoff.max.ms=500"
]

export const kcatClient: Client = {
  name: "kcat",
  codecs: allCodecs,
  protocols: ["eager"],
  // It discards the record that it was polling for when the signal came.
  skipsOneOnLeaving: true,
  prepare: kcat,
  produce: async (bootstrap, topic, codec, records) => {
    const args = ["-P", "-b", bootstrap, "-t", topic, "-K", "\t", "-H", "origin=interop"]
    const input = records.map(({ key, value }) => `${key}\t${value}\n`).join("")
    await run(await kcat(), [...args, "-X", `compression.codec=${codec}`], { input })
  },
  consume: async (bootstrap, group, _protocol, topics) => {
    // -E keeps it running while the broker is down.
    const args = ["-b", bootstrap, "-u", "-E", "-f", "record\t%p\t%o\t%k\t%s\t%h\n", ...each("-X", kcatSettings)]
    const child = start(await kcat(), [...args, "-G", group, ...topics])
    const member = memberOf(child, () => child.stop())
    child.onLine("stderr", (line) => {
      const [, change, list] = /rebalanced .*: (assigned|revoked): (.*)/.exec(line) ?? []
      if (change === undefined) return
      const partitions = [...list.matchAll(/\[(\d+)\]/g)].map((match) => Number(match[1]))
      member.ownership.push({ atMs: Date.now(), partitions: change === "assigned" ? partitions : [] })
    })
    // kcat does not say when a rebalance happened, so it is timed as its line is read.
    return { ...member, latenessMs: 2000 }
  }
}

export const consoleTools: Client = {
  name: "console-tools",
  codecs: allCodecs,
  // It does not show what it owns, and the library inside it has scenarios of its own.
  protocols: [],
  prepare: kafkaClasspath,
  produce: async (bootstrap, topic, codec, records) => {
    const args = ["--bootstrap-server", bootstrap, "--topic", topic, "--compression-codec", codec]
    const reader = each("--reader-property", ["parse.key=true", "parse.headers=true"])
    const input = records.map(({ key, value }) => `origin:interop\t${key}\t${value}\n`).join("")
    await kafkaTool("org.apache.kafka.tools.ConsoleProducer", [...args, ...reader], { input })
  },
  consume: async (bootstrap, group, _protocol, topics) => {
    const args = ["--bootstrap-server", bootstrap, "--group", group, "--from-beginning", "--include", topics.join("|")]
    const formatter = each(
      "--formatter-property",
      ["partition", "offset", "headers", "key"].map((f) => `print.${f}=true`)
    )
    const child = start(await java("org.apache.kafka.tools.consumer.ConsoleConsumer"), [...args, ...formatter])
    const member = memberOf(child)
    child.onLine("stdout", (line) => {
      const [, partition, offset, origin, key, value] =
        /^Partition:(\d+)\tOffset:(\d+)\torigin:(.*)\t(.*)\t(.*)/.exec(line) ?? []
      if (value) member.records.push({ partition: Number(partition), offset: Number(offset), key, value, origin })
    })
    // A JVM that a signal stops has no exit code of its own.
    return { ...member, leave: () => child.stop().then(() => {}) }
  }
}
