/** A value as one line of JSON behind its checksum: people can read it, and a torn or damaged one is never believed. */
import { crc32c } from "@node-rs/crc32"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"

export const NEWLINE = 0x0a
const CHECKSUM_DIGITS = 8

export interface CheckedLine<A> {
  readonly encode: (value: A) => Uint8Array
  /** The value on the first line of `bytes`, if that line is whole and intact. */
  readonly decode: (bytes: Uint8Array) => A | undefined
}

const checksumOf = (json: string): string => crc32c(json).toString(16).padStart(CHECKSUM_DIGITS, "0")

export const checkedLine = <A>(schema: Schema.Codec<A, unknown>): CheckedLine<A> => {
  const Json = Schema.fromJsonString(schema)
  const toJson = Schema.encodeSync(Json)
  const fromJson = Schema.decodeOption(Json)
  return {
    encode: (value) => {
      const json = toJson(value)
      return Buffer.from(`${checksumOf(json)} ${json}\n`)
    },
    decode: (bytes) => {
      const line = new TextDecoder().decode(bytes.subarray(0, Math.max(0, bytes.indexOf(NEWLINE))))
      const json = line.slice(CHECKSUM_DIGITS + 1)
      return line.startsWith(`${checksumOf(json)} `) ? Option.getOrUndefined(fromJson(json)) : undefined
    }
  }
}
