/** The latest offset of each key, in about a given amount of memory. */
import { hash } from "node:crypto"

/** A longer key is stood in for by its SHA-256 in hex, which is longer still and so is never taken for a key. */
const KEY_BYTES_MAX = 63
/** What a Map spends on an entry and its string, beside the characters. */
const ENTRY_BYTES = 72
/** A Map stops the thread to grow, for a time that follows its size. Many small ones stop it briefly. */
const SHARDS = 64

const nameOf = (key: Uint8Array): string =>
  key.length > KEY_BYTES_MAX
    ? hash("sha256", key)
    : Buffer.from(key.buffer, key.byteOffset, key.length).toString("latin1")

export class LatestOffsets {
  private readonly shards = Array.from({ length: SHARDS }, () => new Map<string, number>())
  private roomBytes: number

  constructor(bytesMax: number) {
    this.roomBytes = bytesMax
  }

  get isFull(): boolean {
    return this.roomBytes <= 0
  }

  set(key: Uint8Array, offset: number): void {
    const name = nameOf(key)
    const shard = this.shardOf(name)
    const { size } = shard
    if (shard.set(name, offset).size > size) this.roomBytes -= ENTRY_BYTES + name.length
  }

  isSuperseded(key: Uint8Array, offset: number): boolean {
    const name = nameOf(key)
    return offset < (this.shardOf(name).get(name) ?? -1)
  }

  private shardOf(name: string): Map<string, number> {
    let mixed = 0
    for (let at = 0; at < name.length; at++) mixed = (mixed * 31 + name.charCodeAt(at)) % SHARDS
    return this.shards[mixed]
  }
}
