/**
 * The journal's format. A file is a run of frames of one generation; what follows them is left from an earlier use.
 *
 *     frame: length u32, CRC-32C of the rest u32, generation u32, entries
 *     entry: folder, topic id (each u16 + UTF-8), base offset f64, end offset f64, size u32, bytes (u32 + bytes)
 */
import { crc32c } from "@node-rs/crc32"
import type { Mark } from "./folderFormat.ts"

export interface JournalEntry {
  readonly folder: string
  readonly topicId: string
  /** The partition is safe up to here. */
  readonly mark: Mark
  /** The segment's bytes that end at the mark. None if the segment itself was synced. */
  readonly bytes: Uint8Array
}

export const FRAME_HEADER_BYTES = 12
const ENTRY_FIXED_BYTES = 28

const sizeOf = ({ bytes, folder, topicId }: JournalEntry): number =>
  ENTRY_FIXED_BYTES + Buffer.byteLength(folder) + Buffer.byteLength(topicId) + bytes.length

export const encodeFrame = (generation: number, entries: ReadonlyArray<JournalEntry>): Uint8Array => {
  const frame = Buffer.allocUnsafe(entries.reduce((sum, entry) => sum + sizeOf(entry), FRAME_HEADER_BYTES))
  const writeText = (text: string, at: number) => {
    const length = frame.write(text, at + 2)
    return frame.writeUInt16BE(length, at) + length
  }
  let at = frame.writeUInt32BE(generation, 8)
  for (const { bytes, folder, mark, topicId } of entries) {
    at = writeText(topicId, writeText(folder, at))
    at = frame.writeDoubleBE(mark.baseOffset, at)
    at = frame.writeDoubleBE(mark.endOffset, at)
    at = frame.writeUInt32BE(mark.sizeBytes, at)
    at = frame.writeUInt32BE(bytes.length, at)
    frame.set(bytes, at)
    at += bytes.length
  }
  frame.writeUInt32BE(frame.length, 0)
  frame.writeUInt32BE(crc32c(frame.subarray(8)), 4)
  return frame
}

function* decodeEntries(frame: Buffer): Generator<JournalEntry> {
  let at = FRAME_HEADER_BYTES
  const take = (length: number) => frame.subarray(at, at += length)
  const takeText = () => take(take(2).readUInt16BE()).toString()
  while (at < frame.length) {
    const [folder, topicId, fixed] = [takeText(), takeText(), take(24)]
    const mark = {
      baseOffset: fixed.readDoubleBE(0),
      endOffset: fixed.readDoubleBE(8),
      sizeBytes: fixed.readUInt32BE(16)
    }
    yield { folder, topicId, mark, bytes: take(fixed.readUInt32BE(20)) }
  }
}

/** The entries of a journal file, as far as its frames are intact. Their bytes are views of `stored`. */
export function* decodeJournal(stored: Uint8Array): Generator<JournalEntry> {
  const file = Buffer.from(stored.buffer, stored.byteOffset, stored.length)
  for (let at = 0; at + FRAME_HEADER_BYTES <= file.length;) {
    const frame = file.subarray(at, at += file.readUInt32BE(at))
    if (frame.length < FRAME_HEADER_BYTES || frame.readUInt32BE(8) !== file.readUInt32BE(8)) return
    if (frame.readUInt32BE(4) !== crc32c(frame.subarray(8))) return
    yield* decodeEntries(frame)
  }
}
