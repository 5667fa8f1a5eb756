import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { partitionOfKey } from "../../schema/embedding/partitionOfKey.ts"
import type { NewRecord } from "../../schema/records/buildBatch.ts"
import type { RecordHeader } from "../../schema/records/readRecords.ts"
import { int, string } from "../../schema/settings/Setting.ts"
import { appendTo } from "./appendTo.ts"
import { CommandError } from "./CommandError.ts"
import { forEachLines } from "./lines.ts"
import { checkPartition, findTopic } from "./lookup.ts"
import { jsonLine, Output } from "./Output.ts"
import { misused, onlyName, option, pairs, type Subcommand } from "./Subcommand.ts"

interface Plan {
  readonly topic: string
  /** With none, they come from standard input. */
  readonly messages: ReadonlyArray<string>
  readonly key: string | undefined
  readonly separator: string | undefined
  readonly partition: number | undefined
  readonly headers: ReadonlyArray<RecordHeader>
}

const keyAndValue = ({ key, separator }: Plan, message: Buffer) => {
  const at = separator === undefined ? -1 : message.indexOf(separator)
  return at < 0
    ? { key: key === undefined ? null : Buffer.from(key), value: message }
    : { key: message.subarray(0, at), value: message.subarray(at + Buffer.byteLength(separator!)) }
}

const counted = (count: number): string => `${count} ${count === 1 ? "message" : "messages"}`

const run = Effect.fnUntraced(function*(plan: Plan) {
  const output = yield* Output
  const topic = yield* findTopic(plan.topic, true)
  yield* checkPartition(topic, plan.partition)
  // One partition for all that have no key keeps them in their order.
  const unkeyed = Math.floor((yield* Random.next) * topic.partitionCount)
  const append = yield* appendTo(topic.name)
  let sent = 0

  const acknowledge = (partition: number) => (baseOffset: number, count: number) => {
    sent += count
    if (!output.isJson) return Effect.void
    const offsets = Array.from({ length: count }, (_, at) => baseOffset + at)
    return output.write(offsets.map((offset) => jsonLine({ topic: topic.name, partition, offset })).join(""))
  }

  const send = Effect.fnUntraced(function*(messages: ReadonlyArray<Buffer>) {
    const timestamp = yield* Clock.currentTimeMillis
    const byPartition = new Map<number, Array<NewRecord>>()
    for (const message of messages) {
      const { key, value } = keyAndValue(plan, message)
      const partition = plan.partition ?? (key === null ? unkeyed : partitionOfKey(key, topic.partitionCount))
      if (!byPartition.has(partition)) byPartition.set(partition, [])
      byPartition.get(partition)!.push({ timestamp, key, value, headers: plan.headers })
    }
    for (const [partition, records] of byPartition) {
      yield* append(partition, records, acknowledge(partition))
    }
  })

  const sendInput = Effect.gen(function*() {
    if (process.stdin.isTTY) yield* Console.error("Type one message on each line, and Ctrl-D to finish")
    yield* forEachLines(process.stdin as AsyncIterable<Buffer, undefined>, send)
  })

  const sendAll = plan.messages.length > 0 ? send(plan.messages.map((message) => Buffer.from(message))) : sendInput
  yield* sendAll.pipe(
    // To be stopped is success for a broker or a consumer, but here it leaves messages unsent.
    Effect.onInterrupt(() => Effect.sync(() => process.exitCode = 1)),
    Effect.mapError((error) =>
      sent === 0 ? error : new CommandError({ message: `${error.message}. It had sent ${counted(sent)}` })
    )
  )
  if (!output.isJson) yield* output.write(`Sent ${counted(sent)} to ${topic.name}\n`)
})

export const produce: Subcommand = {
  help: `Usage: effect-broker produce TOPIC [MESSAGE]... [options]

Sends each MESSAGE, or else each line of standard input.

  --key KEY             Give every message this key
  --key-separator TEXT  Take what stands before TEXT in each message as its key
  --header KEY=VALUE    Add a header; may be repeated
  --partition N         Send to this partition (default: by key)`,

  flags: {
    "key": { type: "string" },
    "key-separator": { type: "string" },
    "header": { type: "string" },
    "partition": { type: "string" }
  },

  plan: Effect.fnUntraced(function*(args) {
    const separator = yield* option(args, "key-separator", string)
    if (separator === "") yield* misused("--key-separator needs some text, such as :")
    return run({
      topic: yield* onlyName(args.words.slice(0, 1), "produce TOPIC [MESSAGE]..."),
      messages: args.words.slice(1),
      key: yield* option(args, "key", string),
      separator,
      partition: yield* option(args, "partition", int(0)),
      headers: (yield* pairs(args, "header")).map(([key, value]) => ({ key, value: Buffer.from(value) }))
    })
  })
}
