import { describe, expect, it } from "@effect/vitest"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { Reader } from "../../../src/runtime/Reader.ts"
import { apis } from "../../../src/schema/messages/apis.ts"
import { versionsOf } from "../../apis/requests.ts"
import { range, seeded } from "../../log/support.ts"
import { invent } from "./invent.ts"

const RUNS = 12

const messages = apis.flatMap((api) => ["request", "response"].map((side) => [api.name, side, api]))

describe.each(messages)("the %s %s, at every version", (_name, side, api) => {
  const eachSample = (runs, check) => {
    for (const version of versionsOf(api)) {
      const random = seeded(api.key * 100 + version + 1)
      const schema = api[side].schema(version)
      const codec = api[side].codec(version)
      for (let run = 0; run < runs; run++) {
        const value = invent(codec, random)
        const bytes = Schema.encodeSync(schema)(value)
        check({ value, bytes, codec, random, decode: Schema.decodeResult(schema), label: `v${version}, run ${run}` })
      }
    }
  }

  it("reads back as it was written, from exactly its own bytes", () =>
    eachSample(RUNS, ({ bytes, codec, decode, label, value }) => {
      expect(Result.getOrThrow(decode(bytes)), label).toEqual(value)
      const reader = new Reader(Buffer.concat([Buffer.of(9), bytes, Buffer.of(9)]).subarray(1), Infinity)
      codec.read(reader)
      expect(reader.position, label).toBe(bytes.length)
    }))

  it("is a SchemaError if it is cut short", () =>
    eachSample(2, ({ bytes, decode, label }) => {
      const step = Math.ceil(bytes.length / 60)
      const cuts = range(bytes.length).filter((length) => (bytes.length - 1 - length) % step === 0)
      const accepted = cuts.filter((length) => decode(bytes.subarray(0, length)).failure?._tag !== "SchemaError")
      expect(accepted, label).toEqual([])
    }))

  it("is a value or a SchemaError, whichever byte is wrong", () =>
    eachSample(2, ({ bytes, decode, label, random }) => {
      const outcomes = range(20).map(() => {
        const damaged = Uint8Array.from(bytes)
        damaged[Math.floor(random() * bytes.length)] = [0x7f, 0x80, 0xff, 0][Math.floor(random() * 4)]
        return decode(damaged).failure?._tag ?? "value"
      })
      expect(["value", "SchemaError"], label).toEqual(expect.arrayContaining(outcomes))
    }))
})
