/** What the console's page is told. `interop/console.test.ts` checks what it makes of that. */
import { expect, it } from "@effect/vitest"
import { EXPANDED_BYTES_MAX, HEADERS_MAX, PAGE_RECORDS_MAX, VALUE_BYTES_MAX } from "../../src/observability/browse.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { WireProducer } from "../transactions/WireProducer.ts"
import { batchOf, observed } from "./support.ts"

const pageAt = (api, from, count = 10) => api("records", { name: "t", partition: 0, from, count })
const textsOf = ({ entries }) => entries.map((entry) => entry.reason ?? entry.value.text)

it.effect(
  "pages through batches of every codec, within what the partition holds",
  observed({}, async ({ api, topic }) => {
    await topic.create()
    const codecs = ["uncompressed", "gzip", "snappy", "lz4", "zstd"]
    for (const codec of codecs) await topic.produce(batchOf([`${codec} 1`, `${codec} 2`], { codec }))
    const all = codecs.flatMap((codec) => [`${codec} 1`, `${codec} 2`])
    expect(textsOf(await pageAt(api, 0))).toEqual(all)
    const middle = await pageAt(api, 3, 4)
    expect([textsOf(middle), middle.nextOffset]).toEqual([all.slice(3, 7), 7])
    expect(await pageAt(api, 99)).toEqual({ entries: [], nextOffset: 10 })
    await topic.deleteBefore(9)
    expect(textsOf(await pageAt(api, 0))).toEqual(["zstd 2"])
  })
)

it.live(
  "shows the marker that ends each transaction as a marker",
  observed({}, async ({ api, client, topic }) => {
    await topic.create()
    const producer = new WireProducer(client)
    await producer.init()
    for (const committed of [true, false]) {
      await producer.send("a")
      await producer.end(committed)
    }
    const marker = { producerId: producer.producerId, timestamp: expect.closeTo(Date.now(), -6) }
    const record = expect.objectContaining({ value: expect.objectContaining({ text: "a" }) })
    expect((await pageAt(api, 0)).entries)
      .toEqual([record, { ...marker, offset: 1, committed: true }, record, { ...marker, offset: 3, committed: false }])
  })
)

it.effect(
  "cuts what is long, and spells in hex what is not text",
  observed({}, async ({ api, topic }) => {
    await topic.create()
    const headers = Array.from({ length: HEADERS_MAX + 2 }, () => ({ key: "h", value: null }))
    const value = Buffer.from("€".repeat(VALUE_BYTES_MAX))
    await topic.produce(buildBatch([{ timestamp: 5, key: Uint8Array.of(0xc3, 0x28), value, headers }]))
    expect((await pageAt(api, 0)).entries).toEqual([{
      offset: 0,
      timestamp: 5,
      key: { text: "c3 28", isHex: true, sizeBytes: 2, isCut: false },
      value: { text: "€".repeat(Math.floor(VALUE_BYTES_MAX / 3)), isHex: false, sizeBytes: value.length, isCut: true },
      headers: { items: headers.slice(2), leftOut: 2 }
    }])
  })
)

it.effect(
  "steps over what is too large to open, and ends a page that has cost enough",
  observed({}, async ({ api, topic }) => {
    await topic.create()
    const headers = Array.from({ length: 40_000 }, () => ({ key: "", value: null }))
    await topic.produce(buildBatch([{ timestamp: 0, key: null, value: null, headers }]))
    await topic.produce(batchOf(["x", Buffer.alloc(EXPANDED_BYTES_MAX)], { codec: "gzip" }))
    await topic.produce(batchOf(["after"]))
    expect(await pageAt(api, 0)).toEqual({
      entries: [
        { offset: 0, lastOffset: 0, reason: "This record's headers are too large to show here" },
        { offset: 1, lastOffset: 2, reason: "This batch is too large to show here" }
      ],
      nextOffset: 3
    })
    expect(textsOf(await pageAt(api, 3))).toEqual(["after"])
  })
)

it.effect(
  "refuses a bad question, and creates nothing by looking",
  observed({}, async ({ api, get, topic, topics }) => {
    await topic.create()
    const statusOf = async (query) =>
      (await get(`/api/records?${new URLSearchParams({ name: "t", partition: 0, from: 0, count: 1, ...query })}`))
        .status
    for (
      const query of [{ count: PAGE_RECORDS_MAX + 1 }, { count: 0 }, { from: -1 }, { from: "x" }, { partition: 0.5 }]
    ) {
      expect(await statusOf(query), JSON.stringify(query)).toBe(400)
    }
    expect([await statusOf({ name: "absent" }), await statusOf({ partition: 1 })]).toEqual([404, 404])
    expect((await get("/api/group?name=g")).status).toBe(404)
    expect(await api("groups", { name: "" })).toEqual({ items: [], leftOut: 0 })
    expect(await api("topic", { name: "t" })).toMatchObject({ records: 0, partitions: [{ log: { endOffset: 0 } }] })
    expect([...topics.byName.keys()]).toEqual(["t"])
    expect(topics.byName.get("t").partitions[0].openedLog).toBeUndefined()
  })
)

it.effect(
  "shows who holds what under the consumer protocol, and nothing for an assignment that it cannot read",
  observed(
    {},
    async ({ api, group, topic }) => {
      await topic.create({}, 2)
      await topic.produce(batchOf(["a", "b", "c"]))
      await group("new").commit([1])
      await group("new").beat({ memberId: "m" })
      expect(await api("group", { name: "new" })).toMatchObject({
        type: "consumer",
        state: "Stable",
        lag: 2,
        members: [{ memberId: "m", assignment: [{ topic: "t", partitions: [0, 1] }] }],
        positions: [
          { partition: 0, committedOffset: 1, endOffset: 3, lag: 2, memberId: "m" },
          { partition: 1, committedOffset: null, endOffset: 0, lag: null, memberId: "m" }
        ]
      })
      await group("odd").joinAlone()
      expect(await api("group", { name: "odd" })).toMatchObject({ members: [{ assignment: [] }], positions: [] })
    }
  )
)
