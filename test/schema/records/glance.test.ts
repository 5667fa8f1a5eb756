import { expect, it } from "vitest"
import { CodecId, compress, expand } from "../../../src/compression/Compression.ts"

it.for(Object.entries(CodecId))("%s keeps what it compressed or expanded through its later uses", ([, codecId]) => {
  const texts = ["first ".repeat(100), "other ".repeat(100)]
  const packed = texts.map((text) => compress(codecId, Buffer.from(text)))
  const expanded = packed.map((bytes) => expand(codecId, bytes, 600))
  const glanced = packed.map((bytes) => Buffer.from(expand(codecId, bytes, 600, true)))
  expect([...expanded, ...glanced].map((bytes) => Buffer.from(bytes).toString())).toEqual([...texts, ...texts])
})
