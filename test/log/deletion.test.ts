import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { DeleteTopics } from "../../src/schema/messages/DeleteTopics.ts"
import { startBroker } from "../support/broker.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

it.effect("many topics are deleted with few syncs, even on a full disk", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const { client, topics } = yield* startBroker({}, S.onFakeDisk(disk))
    const topicNames = S.range(250).map((number) => `t${number}`)
    for (const name of topicNames) yield* topics.create({ name, partitionCount: 1, overrides: {} })
    disk.capacityBytes = disk.usedBytes
    let syncs = 0
    disk.fails = (call) => void (syncs += Number(call === "sync"))

    const { responses } = yield* client.call(DeleteTopics, { topicNames }, 5)
    assert.deepEqual(responses.map(({ errorCode, name }) => [name, errorCode]), topicNames.map((name) => [name, 0]))
    assert.equal(syncs, 2)
    assert.equal((yield* startBroker({}, S.onFakeDisk(disk.afterPowerCut(S.seeded(1))))).topics.byId.size, 0)
  }))

it.effect("no power cut brings back a segment that has been deleted", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const log = yield* (yield* S.start(S.onFakeDisk(disk))).open()
    yield* S.write(log, S.numbered([1, 2]))
    yield* log.deleteBefore(2)
    for (const seed of S.range(20, 1)) {
      assert.deepEqual(disk.afterPowerCut(S.seeded(seed)).list("/data/t-0").filter((name) => name.endsWith(".log")), [])
    }
  }))
