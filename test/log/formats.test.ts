/** Every release must open whole the folder of every format that was ever released. Add to these; change none. */
import { assert, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { cpSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { ProducerState } from "../../src/log/state/ProducerState.ts"
import { DescribeClientQuotas } from "../../src/schema/messages/security.ts"
import { InitProducerId } from "../../src/schema/messages/transactions.ts"
import { STANDARD_AUTHORIZER } from "../../src/schema/settings/brokerTable.ts"
import { FORMAT } from "../../src/schema/storage/folderFormat.ts"
import { Acceptor } from "../../src/services/Acceptor.ts"
import { Catalog } from "../../src/services/Catalog.ts"
import { Disk } from "../../src/services/Disk.ts"
import { Settings } from "../../src/services/Settings.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { plainLogin } from "../security/authentication/support.ts"
import { startBroker } from "../support/broker.ts"
import { openClient } from "../support/WireClient.ts"
import { KIP_890, OLDER, WireProducer } from "../transactions/WireProducer.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"
import { WireTopic } from "./WireTopic.ts"

const FIXTURES = new URL("../fixtures/", import.meta.url)
const WRITTEN_AT_MS = Date.UTC(2026, 0)

it("the present format has a folder", () => assert.include(readdirSync(FIXTURES), `format-${FORMAT}`))

/** The last broker to write format 1 wrote `format-1-last` and `format-1-stopped`. `format-1` has older snapshots. */
const FOLDERS = ["format-1", "format-1-last", "format-2"]

it.effect.each(FOLDERS)(
  "%s opens with its topics, settings, records, producers, offsets and groups",
  (name) =>
    Effect.gen(function*() {
      yield* TestClock.setTime(WRITTEN_AT_MS + 5000)
      const folder = yield* S.temporaryFolder
      cpSync(new URL(name, FIXTURES), folder, { recursive: true })
      const { client, services, topics } = yield* startBroker({ "log.storage": "disk", "log.dirs": folder })

      const settings = Context.get(services, Settings)
      assert.equal(Context.get(services, Catalog).clusterId, "fixture")
      assert.equal(settings.current["message.max.bytes"], 123_456)
      assert.equal(settings.ofGroup("new")["consumer.session.timeout.ms"], 50_000)
      const [plain, table] = [topics.byName.get("t"), topics.byName.get("table")]
      assert.deepEqual(plain.overrides, { "retention.ms": "-1", "index.interval.bytes": "50" })
      assert.deepEqual(table.overrides, { "cleanup.policy": "compact", "compression.type": "gzip" })

      const logs = yield* Effect.forEach([...plain.partitions, ...table.partitions], ({ log }) => log)
      assert.deepEqual([yield* S.numbersOf(logs[0]), yield* S.numbersOf(logs[1])], [S.range(5, 1), S.range(6)])
      assert.equal(yield* logs[0].findTimestamp(WRITTEN_AT_MS + 3, 1), 3)
      assert.deepEqual(yield* S.recordsOf(logs[2]), [
        { offset: 2, key: "c", value: "1" },
        { offset: 3, key: "a", value: "2" },
        { offset: 4, key: "b", value: null }
      ])
      assert.deepEqual(logs[2].cleaned, { upTo: 5, tombstonesDueMs: WRITTEN_AT_MS + 1000 + 86_400_000 })
      assert.equal((yield* logs[0].loadSnapshot).offset, 4)

      yield* Effect.promise(async () => {
        // The five remembered batches are known as retries, and the sixth is new.
        for (const baseSequence of S.range(6, 1)) {
          const batch = S.keyedBatch([["n", "again"]], WRITTEN_AT_MS, { producerId: 0, producerEpoch: 0, baseSequence })
          assert.include(await new WireTopic(client).produce(batch), { errorCode: 0, baseOffset: baseSequence })
        }
        assert.isAbove((await client.send(InitProducerId, {})).producerId, 0)

        const classic = new WireGroup(client, "classic")
        assert.deepEqual(await classic.committed(), [3, 5])
        const { groupState, members: [{ assignment, memberId }] } = await classic.describe()
        assert.deepEqual([groupState, Buffer.from(assignment).toString()], ["Stable", "everything"])
        assert.equal(await classic.heartbeat({ memberId, generationId: 1 }), 0)
        const { members: [member] } = await new WireGroup(client, "new").describe()
        assert.deepEqual([member.memberId, member.assignment.topicPartitions[0].partitions], ["member", [0, 1]])
      })
    })
)

it.effect.each(FOLDERS)("%s opens with its transactions, users, ACLs and quotas", (name) =>
  Effect.gen(function*() {
    const folder = yield* S.temporaryFolder
    cpSync(new URL(`${name}-secured`, FIXTURES), folder, { recursive: true })
    const { client, services, topics } = yield* startBroker({
      "log.storage": "disk",
      "log.dirs": folder,
      "listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
      "sasl.enabled.mechanisms": "PLAIN",
      "authorizer.class.name": STANDARD_AUTHORIZER,
      "super.users": "User:ANONYMOUS"
    })
    const alice = yield* openClient(Context.get(services, Acceptor).addresses[1].port)
    assert.equal((yield* plainLogin(alice)).errorCode, 0)
    const { entries } = yield* client.call(DescribeClientQuotas, { components: [], strict: false })
    assert.deepEqual(entries.map(({ values }) => values), [[{ key: "producer_byte_rate", value: 1234 }]])
    const { bytes } = yield* (yield* topics.byName.get("t").partitions[0].log).loadSnapshot
    assert.deepEqual(ProducerState.fromSnapshot(bytes).transactions.abortsIn(0, 9).map((each) => each.firstOffset), [2])

    yield* Effect.promise(async () => {
      const [reader, done, open] = [[alice], [client, KIP_890, "done"], [client, OLDER, "open"]].map((args) =>
        new WireProducer(...args)
      )
      assert.deepEqual(
        [await reader.visible(), await done.state(), await open.offset(false)],
        ["committed", "CompleteAbort 2", 1]
      )
      const { producerEpoch, producerId } = await open.describe()
      assert.equal(await open.copy({ producerId, producerEpoch }).end(true), "None")
      assert.deepEqual([await reader.visible(), await open.offset()], ["committed open", 3])
    })
  }))

const loaded = Effect.fnUntraced(function*(name) {
  const disk = new FakeDisk()
  const files = yield* Effect.provide(Disk, disk.layer)
  const root = fileURLToPath(new URL(name, FIXTURES))
  files.makeDirectory("/data")
  for (const path of readdirSync(root, { recursive: true, encoding: "utf8" }).sort()) {
    if (/^\w+-\d+$/.test(path)) files.makeDirectory(`/data/${path}`)
    else {
      const file = files.open(`/data/${path}`, { create: true })
      file.write(0, readFileSync(join(root, path)))
      file.close()
    }
  }
  return disk.afterWriteBack()
})

/** Starts as a broker does, and yields each topic's values. */
const served = Effect.fnUntraced(function*(disk) {
  const { catalog, logged, open, stop, store, logging } = yield* S.start(S.onFakeDisk(disk))
  yield* logging(store.prune((id) => catalog.topics.has(id)))
  const values = {}
  for (const { id, name } of catalog.topics.values()) {
    values[name] = (yield* S.recordsOf(yield* open(S.keyOf(name, 0, id)))).map(({ value }) => value).join()
  }
  return yield* Effect.as(stop, { values, logged })
})

const foldersOf = (disk) => disk.list("/data").filter((name) => disk.find(`/data/${name}`).names)

it.effect.each(["format-1-stopped", "format-2-stopped"])(
  "%s is upgraded and has its deletion finished, whichever step a crash meets",
  (name) =>
    Effect.gen(function*() {
      const [disk, random] = [yield* loaded(name), S.seeded(1)]
      const crashes = [disk]
      disk.onStep = () => crashes.push(random() < 0.7 ? disk.afterPowerCut(random) : disk.afterKill())
      yield* served(disk)
      disk.onStep = () => {}
      assert.isAbove(crashes.length, 20)
      for (const crashed of crashes) {
        assert.deepEqual((yield* served(crashed)).values, { again: "second", last: "kept" })
        assert.deepEqual(foldersOf(crashed), ["again-0", "last-0"])
        assert.equal(JSON.parse(crashed.find("/data/effect-broker.json").bytes).format, FORMAT)
      }
    })
)

it.effect("format 1 is upgraded on a full disk, with room from its reserve", () =>
  Effect.gen(function*() {
    const disk = yield* loaded("format-1-stopped")
    ;(yield* Effect.provide(Disk, disk.layer)).open("/data/reserve", { create: true }).write(0, Buffer.alloc(1 << 17))
    disk.capacityBytes = disk.usedBytes
    assert.deepEqual((yield* served(disk)).values, { again: "second", last: "kept" })
  }))

it.effect("format 1 that was damaged before its upgrade loses nothing either", () =>
  Effect.gen(function*() {
    const disk = yield* loaded("format-1-stopped")
    const [flipped, zeroed, older] = S.range(3).map(() => disk.afterKill())

    flipped.damage("/data/last-0/partition.metadata", (bytes) => void (bytes[30] ^= 1))
    assert.equal((yield* served(flipped)).values.last, "kept")

    zeroed.damage("/data/catalog.log", (bytes) => bytes.fill(0, bytes.length - 512))
    assert.match((yield* Effect.flip(served(zeroed))).message, /catalog.log is damaged at its end: restore/)
    assert.equal(JSON.parse(zeroed.find("/data/effect-broker.json").bytes).format, 1)

    older.damage("/data/catalog.log", (bytes) => bytes.subarray(0, bytes.lastIndexOf("\n", -2) + 1))
    assert.match((yield* served(older)).logged.join(), /No topic claims \/data\/last-0/)
    assert.match(foldersOf(older).join(), /^again-0,last-0\.\w+-stray$/)
  }))
