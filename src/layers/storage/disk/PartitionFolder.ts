/** One partition's folder, and the small files beside its segments. The plain methods throw a StorageError. */
import * as Effect from "effect/Effect"
import { join } from "node:path"
import * as Format from "../../../schema/storage/folderFormat.ts"
import { FileName, Suffix } from "../../../schema/storage/folderFormat.ts"
import type { Disk } from "../../../services/log/Disk.ts"
import type { Snapshot } from "../../../services/log/LogStore.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { NEW_BOUNDS } from "../SegmentedLog.ts"
import type { OpenFiles } from "./OpenFiles.ts"
import type { Reserve } from "./Reserve.ts"
import { overwrite, readWhole, replace, syncFile } from "./smallFiles.ts"

/** What all partitions share. */
export interface DataFolder {
  readonly disk: Disk["Service"]
  readonly directory: string
  readonly files: OpenFiles
  readonly reserve: Reserve
}

/** A folder that only has a partition's kind of name is somebody else's, and is left alone. */
export const isPartitionFolder = (disk: Disk["Service"], directory: string, name: string): boolean =>
  Format.topicOfFolder(name) !== undefined
  && disk.list(join(directory, name)).some((file) =>
    file === FileName.topicId || Format.baseOffsetOfFile(file, Suffix.log) !== undefined
  )

export class PartitionFolder {
  readonly data: DataFolder
  readonly name: string
  readonly path: string
  /** Snapshots take turns between two files, so that a torn one leaves the one before. */
  private latestSnapshot: string | undefined

  constructor(data: DataFolder, name: string) {
    this.data = data
    this.name = name
    this.path = join(data.directory, name)
  }

  pathOf(fileName: string): string {
    return join(this.path, fileName)
  }

  list(): ReadonlyArray<string> {
    return this.data.disk.list(this.path)
  }

  /** Makes the folder, or labels one whose label was lost. */
  create(topicId: string): void {
    this.data.disk.makeDirectory(this.path)
    this.overwrite(FileName.topicId, Format.encodeTopicId(topicId))
  }

  /** Makes the folder itself and its label survive a power cut. */
  get syncCreation(): ReadonlyArray<Effect.Effect<void, StorageError>> {
    const { directory, disk } = this.data
    return [syncFile(disk, this.pathOf(FileName.topicId)), disk.syncDirectory(directory)]
  }

  get syncNames(): Effect.Effect<void, StorageError> {
    return this.data.disk.syncDirectory(this.path)
  }

  remove(fileNames: ReadonlyArray<string>): Effect.Effect<void, StorageError> {
    return Effect.forEach(fileNames, (name) => this.data.disk.remove(this.pathOf(name)), { discard: true })
  }

  readTopicId(): string | undefined {
    return this.read(FileName.topicId, Format.decodeTopicId)
  }

  readRecoveryPoint(): Format.RecoveryPoint {
    return this.read(FileName.recoveryPoint, Format.recoveryPointLine.decode) ?? Format.NO_RECOVERY_POINT
  }

  /** It is not synced: an older one, or none, only makes recovery read more. */
  writeRecoveryPoint(point: Format.RecoveryPoint): void {
    this.overwrite(FileName.recoveryPoint, Format.recoveryPointLine.encode(point))
  }

  readBounds(): Format.StoredBounds {
    const path = this.pathOf(FileName.bounds)
    const stored = readWhole(this.data.disk, path)
    const bounds = stored === undefined ? { ...NEW_BOUNDS, rewrittenUpTo: 0 } : Format.boundsLine.decode(stored)
    if (bounds !== undefined) return bounds
    throw new StorageError({ reason: "Damaged", message: `${path} is damaged: restore it from a backup` })
  }

  /** New bounds come before batches are removed, so this also secures the snapshot that stands in for those. */
  storeBounds(bounds: Format.StoredBounds): Effect.Effect<void, StorageError> {
    const { disk, reserve } = this.data
    return Effect.andThen(
      this.latestSnapshot === undefined ? Effect.void : syncFile(disk, this.pathOf(this.latestSnapshot)),
      replace(disk, this.pathOf(FileName.bounds), Format.boundsLine.encode(bounds), reserve.withRoom)
    )
  }

  readSnapshot(): Snapshot | undefined {
    const latest = this.snapshots().sort((a, b) => b.snapshot.offset - a.snapshot.offset).at(0)
    this.latestSnapshot = latest?.name
    return latest?.snapshot
  }

  writeSnapshot(snapshot: Snapshot): void {
    const name = FileName.snapshots[this.latestSnapshot === FileName.snapshots[0] ? 1 : 0]
    this.overwrite(name, Format.encodeSnapshot(snapshot))
    this.latestSnapshot = name
  }

  /** A snapshot of records that a crash took would seem right again once the log had grown past it. */
  dropSnapshotsAfter(endOffset: number): Effect.Effect<void, StorageError> {
    return Effect.gen({ self: this }, function*() {
      const stale = yield* attempt(() => this.snapshots().filter(({ snapshot }) => snapshot.offset > endOffset))
      if (stale.length > 0) yield* Effect.andThen(this.remove(stale.map(({ name }) => name)), this.syncNames)
    })
  }

  private snapshots(): Array<{ readonly name: string; readonly snapshot: Snapshot }> {
    return FileName.snapshots.flatMap((name) => {
      const snapshot = this.read(name, Format.decodeSnapshot)
      return snapshot === undefined ? [] : [{ name, snapshot }]
    })
  }

  private read<A>(fileName: string, decode: (bytes: Uint8Array) => A | undefined): A | undefined {
    const bytes = readWhole(this.data.disk, this.pathOf(fileName))
    return bytes && decode(bytes)
  }

  private overwrite(fileName: string, bytes: Uint8Array): void {
    overwrite(this.data.disk, this.pathOf(fileName), bytes)
  }
}
