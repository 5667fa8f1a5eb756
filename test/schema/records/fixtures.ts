import * as Schema from "effect/Schema"
import * as BatchHeader from "../../../src/schema/records/BatchHeader.ts"
import { buildBatch } from "../../../src/schema/records/buildBatch.ts"
import { inspectBatch } from "../../../src/schema/records/inspectBatch.ts"

export const NOW = 1_800_000_000_000
export const MIB = 1024 * 1024
export const compressedCodecs = ["gzip", "snappy", "lz4", "zstd"] as const
export const codecs = ["uncompressed", ...compressedCodecs] as const
export const seeded = { arbitrary: { seed: 1, runs: 200 } }

export const between = (minimum: number, maximum: number) => Schema.Int.check(Schema.isBetween({ minimum, maximum }))

const Field = Schema.NullOr(Schema.Uint8Array)
export const Codec = Schema.Literals(codecs)
export const Records = Schema.NonEmptyArray(Schema.Struct({
  timestamp: between(-1, 2 ** 50),
  key: Field,
  value: Field,
  headers: Schema.Array(Schema.Struct({ key: Schema.Literals(["", "trace", "naïve ☃"]), value: Field }))
}))

export const bytes = (text: string) => new TextEncoder().encode(text)

export const record = (fields = {}) => ({ timestamp: NOW, key: bytes("k"), value: bytes("v"), headers: [], ...fields })

export const inspect = (batch: Uint8Array | null, expandedBytesMax = 100 * MIB) =>
  inspectBatch(batch, 13, expandedBytesMax)

/** A copy with `change` applied, whose length and checksum are right again. */
export const altered = (batch: Uint8Array, change: (copy: Buffer) => unknown) => {
  const copy = Buffer.from(batch)
  change(copy)
  BatchHeader.seal(copy)
  return copy
}

export const withAttribute = (batch: Uint8Array, bits: number) =>
  altered(batch, (copy) => copy[BatchHeader.FieldAt.attributes + 1] |= bits)

/** A sealed batch that claims one record in this codec, and has these bytes after its header. */
export const withBody = (codecId: number, body: ArrayLike<number>) => {
  const header = buildBatch([record()]).subarray(0, BatchHeader.HEADER_BYTES)
  return withAttribute(Buffer.concat([header, new Uint8Array(body)]), codecId)
}
