/**
 * Keeps the number of open segment and index files under a cap. A file opens when it is used and closes when others
 * need its place, but never while it is leased: a descriptor's number would go to another file, and a send that still
 * held it would carry that file's bytes.
 */
import * as Effect from "effect/Effect"
import type { Disk, DiskFile } from "../../services/Disk.ts"
import { attempt, StorageError } from "../../services/StorageError.ts"

/** While descriptors are short, sends hold no more files than this, since a leased one cannot be given back. */
const SCARCE_LEASES_MAX = 8

export class OpenFiles {
  readonly disk: Disk["Service"]
  /** In the order in which they are considered for closing. */
  readonly open = new Set<CachedFile>()
  leasedCount = 0
  /** As the latest open found it. */
  isShort = false
  private readonly countWanted: number

  constructor(disk: Disk["Service"], countWanted: number) {
    this.disk = disk
    this.countWanted = countWanted
    disk.onShortage(() => this.closeDownTo(Math.floor((this.open.size + this.leasedCount) / 2)))
  }

  /** Sends may hold half of the files, so that stalled ones cannot keep writers out. */
  get canLeaseAnother(): boolean {
    return this.leasedCount + 1 <= this.countMax / 2 && !(this.isShort && this.leasedCount >= SCARCE_LEASES_MAX)
  }

  makeRoom(): void {
    this.closeDownTo(this.countMax - 1)
  }

  /** Half of the process's descriptors are left to connections, and to a host that embeds the broker. */
  private get countMax(): number {
    return Math.min(this.countWanted, this.disk.descriptorsMax / 2)
  }

  /** Closes files that have not been used since the last look at them. */
  private closeDownTo(count: number): void {
    let looksLeft = this.open.size * 2
    for (const file of this.open) {
      if (this.open.size <= count || looksLeft-- === 0) return
      if (file.leases === 0 && !file.wasUsed) file.close()
      else {
        file.wasUsed = false
        this.open.delete(file)
        this.open.add(file)
      }
    }
  }
}

export class CachedFile {
  path: string
  leases = 0
  wasUsed = false
  private readonly files: OpenFiles
  private handle: DiskFile | undefined
  private isRetired = false

  constructor(files: OpenFiles, path: string) {
    this.files = files
    this.path = path
  }

  get canLease(): boolean {
    return this.leases > 0 || this.files.canLeaseAnother
  }

  /** The open file, which is good until anything else takes a descriptor. */
  use(create: boolean = false): DiskFile {
    if (this.isRetired) throw new StorageError({ reason: "Closed", message: `${this.path} is no longer in use` })
    this.wasUsed = true
    if (this.handle !== undefined) return this.handle
    this.files.makeRoom()
    this.handle = this.files.disk.open(this.path, { create })
    this.files.isShort = this.handle.isScarce
    this.files.open.add(this)
    return this.handle
  }

  /** The open file, which is good until `release`. */
  lease(): DiskFile {
    const handle = this.use()
    if (this.leases++ === 0) this.files.leasedCount++
    return handle
  }

  release(): void {
    if (--this.leases > 0) return
    this.files.leasedCount--
    if (this.isRetired) this.take()?.closeInBackground()
  }

  /** Exactly `length` bytes. */
  read(position: number, length: number): Uint8Array {
    const bytes = this.use().read(position, length)
    if (bytes.length === length) return bytes
    throw new StorageError({ reason: "Damaged", message: `${this.path} has been cut short: restore it from a backup` })
  }

  /** A write at the start creates the file. */
  write(position: number, bytes: Uint8Array): void {
    if (bytes.length > 0 || position === 0) this.use(position === 0).write(position, bytes)
  }

  get sync(): Effect.Effect<void, StorageError> {
    return Effect.acquireUseRelease(
      attempt(() => this.lease()),
      (handle) => handle.sync,
      () => Effect.sync(() => this.release())
    )
  }

  rename(path: string): void {
    this.files.disk.rename(this.path, path)
    this.path = path
    // Reopened, so that its errors give the new name.
    if (this.leases === 0) this.close()
  }

  close(): void {
    this.take()?.close()
  }

  /** Its path may now go to another file, so it never opens again. It closes once its leases end. */
  retire(): void {
    this.isRetired = true
    if (this.leases === 0) this.close()
  }

  private take(): DiskFile | undefined {
    const { handle } = this
    this.handle = undefined
    this.files.open.delete(this)
    return handle
  }
}
