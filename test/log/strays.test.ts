/** What a broker does with folders and catalogs that disagree, and how an operator puts them right. */
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as TestClock from "effect/testing/TestClock"
import { spawnSync } from "node:child_process"
import * as fs from "node:fs"
import { join } from "node:path"
import { NodeDisk } from "../../src/layers/NodeDisk.ts"
import { repairFolder } from "../../src/log/disk/repairFolder.ts"
import { InitProducerId } from "../../src/schema/messages/transactions.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { startBroker } from "../support/broker.ts"
import { MAIN } from "../support/program.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"
import { WireTopic } from "./WireTopic.ts"

const KAFKA_STORAGE_ERROR = 56

/** A real folder, and a way to run a broker on it from its start to a clean stop. */
const site = Effect.map(S.temporaryFolder, (folder) => {
  const pathOf = (...names) => join(folder, ...names)
  const run = (use = async () => {}) =>
    Effect.suspend(() => {
      const logged = []
      return startBroker({ "log.storage": "disk", "log.dirs": folder, "offsets.topic.num.partitions": 3 }).pipe(
        Effect.flatMap(({ client, topics }) => {
          const topic = (name) => new WireTopic(client, name)
          const send = async (name, options) => {
            if (!topics.byName.has(name)) await topic(name).create()
            const { baseOffset, errorCode } = await topic(name).produce(S.keyedBatch([["k", name]], 0, options))
            return errorCode === 0 ? baseOffset : `error ${errorCode}`
          }
          const producerId = async () => (await client.send(InitProducerId, {})).producerId
          return Effect.promise(() => use({ client, topics, send, producerId, logged }))
        }),
        Effect.scoped,
        Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(String(message)))]))
      )
    })
  const change = (name, edit) => {
    const bytes = fs.readFileSync(pathOf(name))
    fs.writeFileSync(pathOf(name), edit(bytes) ?? bytes)
  }
  const repair = repairFolder({ directory: folder, nodeId: 1 }, []).pipe(Effect.scoped, Effect.provide(NodeDisk))
  const strays = () => fs.readdirSync(folder).filter((name) => name.endsWith("-stray"))
  return { folder, pathOf, run, change, repair, strays }
})

describe("a partition's label", () => {
  const faults = {
    "has a bit flipped": (bytes) => void (bytes[30] ^= 1),
    "is empty": () => "",
    "names another topic": () => "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAA\n"
  }
  it.effect.each(Object.keys(faults))("that %s is mended, and writing goes on", (fault) =>
    Effect.gen(function*() {
      const { change, pathOf, run } = yield* site
      yield* run(async ({ send }) => assert.deepEqual([await send("t"), await send("t")], [0, 1]))
      const label = fs.readFileSync(pathOf("t-0/partition.metadata"))
      change("t-0/partition.metadata", faults[fault])
      yield* run(async ({ logged, send }) => {
        assert.equal(await send("t"), 2)
        assert.include(logged.join(), `${pathOf("t-0")} has a missing or damaged partition.metadata`)
      })
      assert.deepEqual(fs.readFileSync(pathOf("t-0/partition.metadata")), label)
    }))

  it.effect("that is another's, as all in its folder is, stops the partition until the label is removed", () =>
    Effect.gen(function*() {
      const [ours, theirs] = [yield* site, yield* site]
      yield* ours.run(({ send }) => send("t"))
      yield* theirs.run(async ({ client, send }) => {
        for (const _ of S.range(5)) await send("t")
        await new WireTopic(client).deleteBefore(2)
      })
      fs.rmSync(ours.pathOf("t-0"), { recursive: true })
      fs.cpSync(theirs.pathOf("t-0"), ours.pathOf("t-0"), { recursive: true })
      yield* ours.run(async ({ logged, send }) => {
        assert.deepEqual([await send("t"), await send("other")], [`error ${KAFKA_STORAGE_ERROR}`, 0])
        assert.include(logged.join(), `${ours.pathOf("t-0")} is not labelled with its topic's id`)
      })
      fs.rmSync(ours.pathOf("t-0/partition.metadata"))
      yield* ours.run(async ({ client, send }) => {
        assert.deepEqual([await send("t"), (await new WireTopic(client).fetch(2)).logStartOffset], [5, 2])
      })
    }))
})

it.effect("a partition whose folder is missing waits for it, or for an empty one", () =>
  Effect.gen(function*() {
    const { pathOf, run } = yield* site
    yield* run(({ send }) => Promise.all([send("a"), send("b")]))
    fs.renameSync(pathOf("a-0"), pathOf("away"))
    fs.rmSync(pathOf("b-0"), { recursive: true })
    yield* run(async ({ logged, send }) => {
      assert.equal(await send("a"), `error ${KAFKA_STORAGE_ERROR}`)
      assert.include(logged.join(), `${pathOf("b-0")} is missing: restore it`)
    })
    fs.renameSync(pathOf("away"), pathOf("a-0"))
    fs.mkdirSync(pathOf("b-0"))
    yield* run(async ({ send }) => assert.deepEqual([await send("a"), await send("b")], [1, 0]))
  }))

it.effect("the journal keeps its records for a folder that is away", () =>
  Effect.gen(function*() {
    const first = new FakeDisk()
    const { catalog, open } = yield* S.start(S.onFakeDisk(first))
    yield* catalog.commit([{ _tag: "PutTopic", topic: { name: "t", id: "id-t", partitionCount: 2, overrides: {} } }])
    const logs = yield* Effect.forEach([0, 1], (index) => open(S.keyOf("t", index)))
    for (const number of [0, 1]) {
      yield* Effect.andThen(TestClock.adjust(1000), S.settle)
      yield* Effect.forEach(logs, (log) => S.write(log, S.numbered([number])), { concurrency: 2 })
    }
    const disk = first.afterPowerCut(() => 0.99)
    const folder = disk.find("/data/t-0")
    disk.damage(`/data/t-0/${"0".repeat(20)}.log`, (bytes) => bytes.subarray(0, logs[0].sizeBytes / 2))

    disk.find("/data").change(["t-0", undefined])
    for (const _ of S.range(2)) yield* (yield* S.start(S.onFakeDisk(disk))).stop
    disk.find("/data").change(["t-0", folder])
    assert.deepEqual(yield* S.numbersOf(yield* (yield* S.start(S.onFakeDisk(disk))).open()), [0, 1])
    assert.notInclude(disk.list("/data"), "journal.held")
  }))

describe("a catalog", () => {
  const names = S.range(12).map((number) => `topic-${number}`)
  const faults = {
    "whose end is zeroed": ({ change }) => change("catalog.log", (bytes) => bytes.fill(0, bytes.length - 900)),
    "whose middle is zeroed": ({ change }) => change("catalog.log", (bytes) => bytes.fill(0, 300, 700)),
    "that is older": ({ change }, older) => change("catalog.log", () => older),
    "that is missing": ({ pathOf }) => fs.rmSync(pathOf("catalog.log"))
  }
  it.effect.each(Object.keys(faults))(
    "%s stops the start, and a repair loses no record",
    (fault) =>
      Effect.gen(function*() {
        const here = yield* site
        const { pathOf, repair, run } = here
        yield* run(({ send }) => send(names[0]))
        const older = fs.readFileSync(pathOf("catalog.log"))
        const usedId = yield* run(async ({ producerId, send }) => {
          const sender = { producerId: await producerId(), producerEpoch: 0, baseSequence: 0 }
          for (const name of names.slice(1)) await send(name, sender)
          return sender.producerId
        })
        faults[fault](here, older)

        const before = fs.readdirSync(here.folder, { recursive: true })
        assert.match((yield* Effect.flip(run())).message, /^.*catalog\.log.*: restore .*$/)
        assert.deepEqual(fs.readdirSync(here.folder, { recursive: true }), before)
        assert.match(
          (yield* repair).join("\n"),
          /Brought back 1 of the 1 partitions of topic-\d+\. It keeps its records/
        )
        assert.deepEqual(yield* repair, [])
        yield* run(async ({ producerId, send }) => {
          const sender = { producerId: await producerId(), producerEpoch: 0, baseSequence: 0 }
          assert.isAbove(sender.producerId, usedId)
          for (const name of names) assert.equal(await send(name, sender), 1)
        })
      })
  )

  it.effect("that is missing stops the start even where no partition has been written", () =>
    Effect.gen(function*() {
      const { pathOf, run } = yield* site
      yield* run(({ client }) => new WireTopic(client).create())
      fs.rmSync(pathOf("catalog.log"))
      assert.include((yield* Effect.flip(run())).message, "has a journal but no catalog.log")
    }))
})

it.effect("a backup of the whole folder hands out no producer id that was used after it", () =>
  Effect.gen(function*() {
    const [original, backup] = [yield* site, yield* site]
    yield* original.run()
    fs.cpSync(original.folder, backup.folder, { recursive: true })
    const usedId = yield* original.run(({ producerId }) => producerId())
    yield* TestClock.setTime(Date.UTC(2030, 0))
    yield* backup.run(async ({ producerId, send }) => {
      const sender = { producerId: await producerId(), producerEpoch: 0, baseSequence: 0 }
      assert.isAbove(sender.producerId, usedId)
      assert.deepEqual([await send("t", sender), await send("t", sender)], [0, 0])
    })
  }))

it.effect("folders that nobody claims are set aside and named, and the repair command brings them back", () =>
  Effect.gen(function*() {
    const { folder, pathOf, run, strays } = yield* site
    const repair = () => {
      const args = [MAIN, "repair", "--data-dir", folder, "--override", "offsets.topic.num.partitions=3"]
      const { status, stderr, stdout } = spawnSync(process.execPath, args, { encoding: "utf8" })
      return `${status} ${stdout}${stderr}`
    }
    yield* run()
    const older = ["catalog.log", "catalog.mark"].map((name) => [pathOf(name), fs.readFileSync(pathOf(name))])
    const long = "l".repeat(249)
    yield* run(async ({ client, send }) => {
      for (const name of ["t", "t", "taken", "taken", long]) await send(name)
      await new WireGroup(client, "group").commit([2])
    })
    for (const [path, bytes] of older) fs.writeFileSync(path, bytes)

    yield* run(async ({ logged, send }) => {
      assert.lengthOf(strays(), 4)
      for (const name of strays()) assert.include(logged.join(), `set aside as ${pathOf(name)}`)
      await send("taken")
      assert.match(repair(), /^1 .*is locked by another broker.*\n$/)
    })
    assert.match(repair(), /^0 (Brought back .*\n){3}Left taken-0\.\w+-stray, since another topic is called taken/)
    fs.renameSync(pathOf(strays()[0]), pathOf("saved-0"))
    assert.match(repair(), /^0 Brought back 1 of the 1 partitions of saved/)

    yield* run(async ({ client, send, topics }) => {
      assert.deepEqual([await send("t"), await send("taken"), await send("saved"), strays()], [2, 1, 2, []])
      assert.equal(await send(long.slice(0, 200)), 1)
      assert.equal(topics.byName.get("t").settings["retention.ms"], -1)
      assert.equal((await new WireGroup(client, "group").committed())[0], 2)
    })
  }))

it.effect("intact batches beyond a torn write are set aside, and can be made a topic", () =>
  Effect.gen(function*() {
    const { change, pathOf, repair, run } = yield* site
    yield* run(async ({ send }) => {
      for (const _ of S.range(4)) await send("t")
    })
    // As after a power cut, nothing says how far the segment was synced.
    fs.rmSync(pathOf("t-0/recovery-point"))
    change(`t-0/${"0".repeat(20)}.log`, (bytes) => bytes.fill(0, bytes.length / 4, bytes.length / 2))
    const kept = yield* run(async ({ logged, send }) => {
      assert.equal(await send("t"), 1)
      return /are kept in (\S+-stray)/.exec(logged.join(" "))[1]
    })
    fs.mkdirSync(pathOf("saved-0"))
    fs.renameSync(kept, pathOf("saved-0", /\d{20}\.log/.exec(kept)[0]))
    yield* repair
    yield* run(async ({ client }) => {
      assert.include(await new WireTopic(client, "saved").fetch(2), { logStartOffset: 2, highWatermark: 4 })
    })
  }))
