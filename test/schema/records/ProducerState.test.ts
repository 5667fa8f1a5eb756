import { expect, it } from "@effect/vitest"
import * as Schema from "effect/Schema"
import { PRODUCERS_PER_PARTITION_MAX, ProducerState } from "../../../src/log/state/ProducerState.ts"
import { filterBatch } from "../../../src/schema/records/BatchJob.ts"
import { buildBatch } from "../../../src/schema/records/buildBatch.ts"
import { ErrorCode } from "../../../src/schema/wire/ErrorCode.ts"
import { between, NOW, record, seeded } from "./fixtures.ts"

const { InvalidProducerEpoch, OutOfOrderSequenceNumber } = ErrorCode

const batch = (baseSequence: number, { count = 1, epoch = 0, id = 1 } = {}) =>
  buildBatch(Array(count).fill(record()), { producerId: id, producerEpoch: epoch, baseSequence })

const verdict = (state: ProducerState, bytes: Uint8Array) => {
  const result = state.check(bytes)
  return result._tag === "Refusal" ? result.errorCode : result._tag
}

const after = (...batches: Array<Uint8Array>) => {
  const state = new ProducerState()
  batches.forEach((each, index) => state.record(each, 100 * index, NOW))
  return state
}

it("remembers nothing of a batch without a producer", () => {
  const state = after(buildBatch([record()]))
  expect([verdict(state, buildBatch([record()])), state.summaries()]).toEqual(["Fresh", []])
})

it("lets an unknown producer start anywhere, and a known one only go on", () => {
  const state = after(batch(10, { count: 3 }))
  expect(verdict(state, batch(77, { id: 2 }))).toBe("Fresh")
  expect([10, 12, 13, 14].map((sequence) => verdict(state, batch(sequence))))
    .toEqual([OutOfOrderSequenceNumber, OutOfOrderSequenceNumber, "Fresh", OutOfOrderSequenceNumber])
})

it("answers a retry of any of the last five batches with its offsets, after a restart too", () => {
  const batches = [0, 2, 4, 6, 8, 10].map((sequence) => batch(sequence, { count: 2 }))
  const live = after(...batches)
  for (const state of [live, ProducerState.fromSnapshot(live.toSnapshot())]) {
    expect(verdict(state, batches[0])).toBe(OutOfOrderSequenceNumber)
    expect(batches.slice(1).map((each) => state.check(each))).toEqual(
      [100, 200, 300, 400, 500].map((baseOffset) => ({
        _tag: "Duplicate",
        baseOffset,
        lastOffset: baseOffset + 1,
        maxTimestamp: NOW
      }))
    )
  }
})

it("starts a new epoch at 0, and fences the old one", () => {
  const state = after(batch(0), batch(1))
  expect([0, 1, 2].map((sequence) => verdict(state, batch(sequence, { epoch: 1 }))))
    .toEqual(["Fresh", OutOfOrderSequenceNumber, OutOfOrderSequenceNumber])
  state.record(batch(0, { epoch: 1 }), 200, NOW)
  expect(verdict(state, batch(1))).toBe(InvalidProducerEpoch)
  expect(verdict(state, batch(1, { epoch: 1 }))).toBe("Fresh")
})

it("wraps the sequence, between batches and inside one", () => {
  expect(verdict(after(batch(2 ** 31 - 1)), batch(0))).toBe("Fresh")
  const straddling = batch(2 ** 31 - 2, { count: 5 })
  expect([batch(3), straddling].map((each) => verdict(after(straddling), each))).toEqual(["Fresh", "Duplicate"])
})

it("finds a producer again in a batch that compaction emptied", () => {
  expect(after(batch(0), filterBatch(batch(1, { count: 4 }), () => false)).summaries())
    .toMatchObject([{ producerId: 1, producerEpoch: 0, lastSequence: 4, lastTimestamp: NOW, lastOffset: 103 }])
})

it("expires a producer by its last write, after a restart too", () => {
  const live = after(batch(0, { id: 1 }), batch(0, { id: 2 }))
  live.record(batch(1, { id: 1 }), 200, NOW + 10)
  const state = ProducerState.fromSnapshot(live.toSnapshot())
  const leftAt = (nowMs: number) => {
    state.expire(nowMs, 1000)
    return state.summaries().map(({ producerId }) => producerId)
  }
  expect([leftAt(NOW + 999), leftAt(NOW + 1000), leftAt(NOW + 1010)]).toEqual([[2, 1], [1], []])
})

it("forgets the producer that was seen longest ago when there are too many", () => {
  const state = new ProducerState()
  for (let id = 0; id < PRODUCERS_PER_PARTITION_MAX; id++) state.record(batch(0, { id }), id, NOW)
  state.record(batch(1, { id: 0 }), 50_000, NOW)
  state.record(batch(0, { id: 99_999 }), 50_001, NOW)
  expect(state.summaries()).toHaveLength(PRODUCERS_PER_PARTITION_MAX)
  expect([0, 1, 2].map((id) => verdict(state, batch(0, { id })))).toEqual(["Duplicate", "Fresh", "Duplicate"])
})

it("does not take a snapshot of another version, or one cut short", () => {
  const snapshot = Uint8Array.from(after(batch(0), batch(1)).toSnapshot())
  expect(ProducerState.fromSnapshot(snapshot.with(1, 3))).toBeUndefined()
  for (let cut = 0; cut < snapshot.length; cut++) {
    expect(ProducerState.fromSnapshot(snapshot.subarray(0, cut))).toBeUndefined()
  }
})

const Send = Schema.Struct({ id: between(0, 2), epoch: between(0, 1), sequence: between(0, 5), count: between(1, 2) })

it.prop("stores no sequence twice, and is rebuilt from any snapshot and the log after it", [
  Schema.Array(Send).check(Schema.isMinLength(20)),
  between(0, 10)
], ([sends, snapshotAt]) => {
  const live = new ProducerState()
  const log = []
  const stored = []
  for (const send of sends) {
    const bytes = batch(send.sequence, send)
    if (verdict(live, bytes) !== "Fresh") continue
    live.record(bytes, 100 * log.length, NOW)
    log.push(bytes)
    for (let index = 0; index < send.count; index++) stored.push(`${send.id} ${send.epoch} ${send.sequence + index}`)
  }
  expect(new Set(stored).size).toBe(stored.length)

  const rebuilt = ProducerState.fromSnapshot(after(...log.slice(0, snapshotAt)).toSnapshot())
  log.forEach((bytes, index) => index >= snapshotAt && rebuilt.record(bytes, 100 * index, NOW))
  expect(log.map((bytes) => rebuilt.check(bytes))).toEqual(log.map((bytes) => live.check(bytes)))
  expect(rebuilt.summaries()).toEqual(live.summaries())
}, seeded)
