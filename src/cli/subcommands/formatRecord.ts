/** One record as `consume` prints it. */
import { isUtf8 } from "node:buffer"
import { printable } from "../../schema/observability/printable.ts"
import { asBuffer } from "../../schema/records/codecs/Codec.ts"
import type { LogRecord } from "../../schema/records/readRecords.ts"
import { jsonLine, type Output } from "./Output.ts"

const NOTHING = new Uint8Array(0)
const LINE_FEED = Buffer.from("\n")

const jsonOf = (bytes: Uint8Array | null): string | { readonly base64: string } | null =>
  bytes && (isUtf8(bytes) ? asBuffer(bytes).toString() : { base64: asBuffer(bytes).toString("base64") })

export const formatRecord = (
  { isJson, isTerminal }: Pick<Output["Service"], "isJson" | "isTerminal">,
  { partition, separator, topic }: { topic: string; partition: number; separator: string | undefined },
  { headers, key, offset, timestamp, value }: LogRecord
): Buffer => {
  if (isJson) {
    return Buffer.from(jsonLine({
      topic,
      partition,
      offset,
      timestamp,
      key: jsonOf(key),
      value: jsonOf(value),
      headers: headers.map((header) => ({ key: header.key, value: jsonOf(header.value) }))
    }))
  }
  // A pipe gets the very bytes.
  const shown = (bytes: Uint8Array | null): Uint8Array =>
    bytes && isTerminal ? Buffer.from(printable(asBuffer(bytes).toString())) : bytes ?? NOTHING
  const prefix = separator === undefined ? [] : [shown(key), Buffer.from(separator)]
  return Buffer.concat([...prefix, shown(value), LINE_FEED])
}
