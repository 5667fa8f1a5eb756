/**
 * A sorted table of pairs, laid out as Kafka's index files are. Older entries may be moved to a file, so that memory
 * holds only the newest.
 */

/** The last of `count` positions at which `holds` is true, or -1. It must be true up to some point and false after. */
export const lastWhere = (count: number, holds: (position: number) => boolean): number => {
  // Most reads are at a log's tail.
  if (count === 0 || holds(count - 1)) return count - 1
  let below = -1
  let above = count - 1
  while (above - below > 1) {
    const middle = (below + above) >>> 1
    if (holds(middle)) below = middle
    else above = middle
  }
  return below
}

interface IndexEntry {
  readonly key: number
  readonly value: number
}

export interface IndexFile {
  readonly read: (position: number, length: number) => Uint8Array
  readonly write: (position: number, bytes: Uint8Array) => void
}

const VALUE_BYTES = 4
/** A search's last steps fall close together, so the file is read a page at a time. */
const PAGE_ENTRIES = 256
const NOTHING = Buffer.alloc(0)

export class IndexTable {
  readonly entryBytes: number
  count = 0
  private readonly file: IndexFile | undefined
  /** How many entries are only in the file. */
  private stored = 0
  private tail: Buffer = NOTHING
  /** The first key of each page that has been read. With them a search reads one page, however long the file is. */
  private firstKeys: Array<number | undefined> | undefined
  /** What the last search found, which its caller asks for next. */
  private found: { readonly position: number; readonly entry: IndexEntry } | undefined

  constructor(keyBytes: 4 | 8, file?: IndexFile) {
    this.entryBytes = keyBytes + VALUE_BYTES
    this.file = file
  }

  get countInMemory(): number {
    return this.count - this.stored
  }

  /** Takes the file's first `count` entries as the whole table. */
  adopt(count: number): void {
    this.count = this.stored = count
    this.tail = NOTHING
    this.firstKeys = this.found = undefined
  }

  push(key: number, value: number): void {
    const at = (this.count - this.stored) * this.entryBytes
    if (at === this.tail.length) {
      const grown = Buffer.alloc(Math.max(at * 2, this.entryBytes * 4))
      grown.set(this.tail)
      this.tail = grown
    }
    if (this.entryBytes === 8) this.tail.writeInt32BE(key, at)
    else this.tail.writeBigInt64BE(key >= 2 ** 63 ? 2n ** 63n - 1n : BigInt(key), at)
    this.tail.writeInt32BE(value, at + this.entryBytes - VALUE_BYTES)
    this.count++
  }

  /** Moves the entries in memory to the file. If the write throws, nothing has changed. */
  flush(): void {
    if (this.file === undefined) return
    const { count, entryBytes, stored } = this
    this.file.write(stored * entryBytes, this.tail.subarray(0, (count - stored) * entryBytes))
    this.stored = count
    this.tail = NOTHING
  }

  at(position: number): IndexEntry {
    return this.found?.position === position ? this.found.entry : this.reader()(position)
  }

  /** The position of the last entry whose key is at most `key`, or -1. */
  floor(key: number): number {
    const entryAt = this.reader()
    const inMemory = lastWhere(this.countInMemory, (position) => entryAt(this.stored + position).key <= key)
    if (inMemory >= 0) return this.stored + inMemory

    const firstKeys = this.firstKeys ??= []
    const firstKeyOf = (page: number): number => firstKeys[page] ??= entryAt(page * PAGE_ENTRIES).key
    const page = lastWhere(Math.ceil(this.stored / PAGE_ENTRIES), (each) => firstKeyOf(each) <= key)
    if (page < 0) return -1
    const start = page * PAGE_ENTRIES
    const others = Math.min(PAGE_ENTRIES, this.stored - start) - 1
    const position = start + 1 + lastWhere(others, (each) => entryAt(start + 1 + each).key <= key)
    this.found = { position, entry: entryAt(position) }
    return position
  }

  private reader(): (position: number) => IndexEntry {
    let page: Buffer = NOTHING
    let pageStart = -1
    return (position) => {
      if (this.file === undefined || position >= this.stored) return this.decode(this.tail, position - this.stored)
      const start = position - position % PAGE_ENTRIES
      if (start !== pageStart) {
        const length = Math.min(PAGE_ENTRIES, this.stored - start) * this.entryBytes
        const bytes = this.file.read(start * this.entryBytes, length)
        page = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
        pageStart = start
      }
      return this.decode(page, position - start)
    }
  }

  private decode(bytes: Buffer, position: number): IndexEntry {
    const at = position * this.entryBytes
    const high = bytes.readInt32BE(at)
    const key = this.entryBytes === 8 ? high : high * 2 ** 32 + bytes.readUInt32BE(at + 4)
    return { key, value: bytes.readInt32BE(at + this.entryBytes - VALUE_BYTES) }
  }
}
