/**
 * A segment's bytes in shared memory. Chunks are only ever added to, so a view of one stays true while another thread
 * sends it, and the garbage collector frees it once the last view has gone.
 */
import type { SegmentBytes } from "./Segment.ts"
import { lastWhere } from "./state/IndexTable.ts"

/** A chunk is a quarter of what the segment holds already, within these bounds: a small partition costs little. */
const CHUNK_BYTES_MIN = 256
const CHUNK_BYTES_MAX = 4 * 2 ** 20

interface Chunk {
  readonly position: number
  readonly bytes: Uint8Array
}

export class MemoryBytes implements SegmentBytes {
  readonly name = "A segment in memory"
  readonly canLend = true
  private readonly chunks: Array<Chunk> = []
  private readonly reserve: (sizeBytes: number) => void

  /** `reserve` throws if there is no room. */
  constructor(reserve: (sizeBytes: number) => void) {
    this.reserve = reserve
  }

  append(position: number, bytes: Uint8Array): void {
    this.reserve(bytes.length)
    const last = this.chunks.at(-1)
    const room = last === undefined ? 0 : last.position + last.bytes.length - position
    if (room >= bytes.length) return last?.bytes.set(bytes, position - last.position)

    last?.bytes.set(bytes.subarray(0, room), position - last.position)
    const usualBytes = Math.min(Math.max(position >>> 2, CHUNK_BYTES_MIN), CHUNK_BYTES_MAX)
    const chunk = new Uint8Array(new SharedArrayBuffer(Math.max(usualBytes, bytes.length - room)))
    chunk.set(bytes.subarray(room))
    this.chunks.push({ position: position + room, bytes: chunk })
  }

  slices(position: number, length: number): Array<Uint8Array> {
    const views: Array<Uint8Array> = []
    const end = position + length
    let index = lastWhere(this.chunks.length, (index) => this.chunks[index].position <= position)
    for (; index < this.chunks.length && this.chunks[index].position < end; index++) {
      const chunk = this.chunks[index]
      views.push(chunk.bytes.subarray(Math.max(0, position - chunk.position), end - chunk.position))
    }
    return views
  }

  read(position: number, length: number): Uint8Array {
    const copy = new Uint8Array(length)
    let at = 0
    for (const view of this.slices(position, length)) {
      copy.set(view, at)
      at += view.length
    }
    return copy
  }
}
