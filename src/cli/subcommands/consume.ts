import * as Effect from "effect/Effect"
import { OffsetCommit } from "../../schema/messages/groups/OffsetCommit.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { eachRecord } from "../../schema/records/readRecords.ts"
import { int, type Kind, long, string } from "../../schema/settings/Setting.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { patiently } from "./Client.ts"
import { check, failWith } from "./CommandError.ts"
import { fetchAll, type Place } from "./fetchAll.ts"
import { formatRecord } from "./formatRecord.ts"
import { checkPartition, commitsOf, extentsOf, findTopic, partitionsOf } from "./lookup.ts"
import { Output } from "./Output.ts"
import { coordinatorOf } from "./routes.ts"
import { onlyName, option, type Subcommand } from "./Subcommand.ts"

const WRITE_RECORDS_MAX = 1000

interface Plan {
  readonly topic: string
  readonly partition: number | undefined
  /** Clamped to what each partition holds. */
  readonly from: number
  readonly follows: boolean
  readonly max: number
  readonly groupId: string | undefined
  readonly separator: string | undefined
}

const startingPoint: Kind<number> = {
  type: "string",
  expected: "start, end or an offset",
  parse: (text) => text === "start" ? 0 : text === "end" ? Infinity : long(0).parse(text)
}

const findPlaces = Effect.fnUntraced(function*({ follows, from, groupId, partition: only, topic: name }: Plan) {
  const topic = yield* findTopic(name, false)
  yield* checkPartition(topic, only)
  const extentOf = yield* extentsOf([topic])
  const commits = groupId === undefined ? [] : yield* commitsOf(groupId)
  const committed = new Map(commits.filter((each) => each.topic === name).map((each) => [each.partition, each.offset]))
  const places: Array<Place> = []
  for (const partition of only === undefined ? partitionsOf(topic) : [only]) {
    const { endOffset, startOffset } = extentOf(name, partition) ??
      (yield* failWith(`${name}-${partition} cannot be read now`))
    const next = Math.min(Math.max(committed.get(partition) ?? from, startOffset), endOffset)
    places.push({ partition, next, end: follows ? Infinity : endOffset })
  }
  return places
})

/** It commits without joining, which a group allows only while it has no members. */
const commit = Effect.fnUntraced(function*({ groupId, topic: name }: Plan, places: ReadonlyArray<Place>) {
  if (groupId === undefined || places.length === 0) return
  const partitions = places.map(({ next, partition }) => ({ partitionIndex: partition, committedOffset: next }))
  const call = yield* coordinatorOf(groupId)
  const { topics } = yield* call(OffsetCommit, 9, { groupId, topics: [{ name, partitions }] })
  for (const result of topics[0].partitions) {
    if (result.errorCode === ErrorCode.UnknownMemberId) {
      yield* failWith(`The group ${quoted(groupId)} has members: stop them, or choose another group`)
    }
    yield* check(`commit for ${quoted(groupId)}`, result)
  }
}, patiently)

/** The last batch of an answer may be cut short. */
function* wholeBatches(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at + BatchHeader.HEADER_BYTES <= bytes.length;) {
    const end = at + Math.max(BatchHeader.sizeBytes(bytes, at), BatchHeader.HEADER_BYTES)
    if (end <= bytes.length) yield bytes.subarray(at, end)
    at = end
  }
}

/** Prints up to `max` records from the place on, moves it past them, and yields how many there were. */
const print = Effect.fnUntraced(function*(plan: Plan, place: Place, bytes: Uint8Array, max: number) {
  const output = yield* Output
  const source = { ...plan, partition: place.partition }
  const lines: Array<Buffer> = []
  const flush = Effect.suspend(() => output.write(Buffer.concat(lines.splice(0))))
  let count = 0
  for (const batch of wholeBatches(bytes)) {
    if (count === max) break
    if (!BatchHeader.hasValidCrc(batch)) {
      yield* Effect.andThen(flush, failWith(`${plan.topic}-${place.partition} is damaged at offset ${place.next}`))
    }
    let next = BatchHeader.lastOffset(batch) + 1
    for (const record of BatchHeader.isControl(batch) ? [] : eachRecord(batch)) {
      if (record.offset < place.next) continue
      if (count === max || record.offset >= place.end) {
        next = record.offset
        break
      }
      count++
      if (lines.push(formatRecord(output, source, record)) === WRITE_RECORDS_MAX) yield* flush
    }
    place.next = Math.min(next, place.end)
  }
  yield* flush
  return count
})

const run = Effect.fnUntraced(function*(plan: Plan) {
  const places = yield* findPlaces(plan)
  // A group that cannot take the commit should say so before anything is printed.
  yield* commit(plan, places)
  let left = plan.max
  yield* fetchAll(
    plan.topic,
    places,
    plan.follows,
    Effect.fnUntraced(function*(fetched) {
      for (const [place, records] of fetched) left -= yield* print(plan, place, records, left)
      yield* commit(plan, fetched.map(([place]) => place))
      return left > 0
    })
  )
})

export const consume: Subcommand = {
  help: `Usage: effect-broker consume TOPIC [options]

Prints the topic's messages, one on each line, and stops at its end.

  -f, --follow          Wait for new messages instead of stopping
  --from WHERE          Begin at start (the default), at end, or at an offset
  --max N               Stop after this many messages
  --partition N         Read only this partition
  --group GROUP         Go on from this group's offsets, and commit what is printed
  --key-separator TEXT  Print each key and TEXT before its value`,

  flags: {
    "follow": { type: "boolean", short: "f" },
    "from": { type: "string" },
    "max": { type: "string" },
    "partition": { type: "string" },
    "group": { type: "string" },
    "key-separator": { type: "string" }
  },

  plan: Effect.fnUntraced(function*(args) {
    const groupId = yield* option(args, "group", string)
    return run({
      topic: yield* onlyName(args.words, "consume TOPIC"),
      partition: yield* option(args, "partition", int(0)),
      from: (yield* option(args, "from", startingPoint)) ?? 0,
      follows: args.options.has("follow"),
      max: (yield* option(args, "max", long(1))) ?? Infinity,
      groupId: groupId === undefined ? undefined : yield* onlyName([groupId], "consume TOPIC --group GROUP"),
      separator: yield* option(args, "key-separator", string)
    })
  })
}
