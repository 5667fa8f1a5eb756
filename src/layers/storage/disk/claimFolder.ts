/** Takes a data folder for this process until the Scope closes, making it if it is new, or says why it cannot. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { dirname, join } from "node:path"
import { catalogLine, FileName, FORMAT, FormatOnly, Identity } from "../../../schema/storage/folderFormat.ts"
import { Disk } from "../../../services/log/Disk.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { newClusterId } from "../catalogOf.ts"
import { isPartitionFolder } from "./PartitionFolder.ts"
import { readWhole, replace } from "./smallFiles.ts"

export interface Claim {
  readonly directory: string
  readonly nodeId: number
  /** A new folder takes it, and an existing one must have it. */
  readonly clusterId?: string | undefined
}

const KAFKA_FILES = ["meta.properties", "__cluster_metadata-0"]

const refuse = (directory: string, predicate: string): StorageError =>
  new StorageError({ reason: "Unusable", message: `The data folder ${directory} ${predicate}` })

const lock = Effect.fnUntraced(function*(disk: Disk["Service"], directory: string) {
  const file = yield* Effect.acquireRelease(
    attempt(() => disk.open(join(directory, FileName.lock), { create: true })),
    (file) => Effect.sync(file.close)
  )
  const isLocked = file.tryLock()
  if (isLocked === false) {
    return yield* refuse(directory, "is locked by another broker: stop that one, or choose another folder")
  }
  if (isLocked === undefined) {
    yield* Effect.logWarning(`This system cannot lock ${directory}: never run two brokers on it at once`)
  }
})

const checkIdentity = Effect.fnUntraced(function*({ clusterId, directory, nodeId }: Claim, stored: Uint8Array) {
  const text = new TextDecoder().decode(stored)
  const format = Option.getOrUndefined(Schema.decodeOption(FormatOnly)(text))?.format
  if (format !== undefined && format > FORMAT) {
    return yield* refuse(
      directory,
      `has format ${format}, and this broker reads up to ${FORMAT}: upgrade effect-broker`
    )
  }
  const identity = Option.getOrUndefined(Schema.decodeOption(Identity)(text))
  if (identity === undefined) {
    return yield* refuse(directory, `has a damaged ${FileName.identity}: restore that file from a backup`)
  }
  if (identity.nodeId !== nodeId) {
    const { nodeId: owner } = identity
    return yield* refuse(
      directory,
      `belongs to node ${owner}, not ${nodeId}: set node.id=${owner}, or choose another folder`
    )
  }
  if (clusterId !== undefined && identity.clusterId !== clusterId) {
    const belongs = `belongs to cluster ${identity.clusterId}, not ${clusterId}`
    return yield* refuse(directory, `${belongs}: give that cluster id, or choose another folder`)
  }
  return identity.clusterId
})

/** Yields the folder's cluster id. The catalog's file is then there. */
export const claimFolder = Effect.fnUntraced(function*(
  claim: Claim
): Effect.fn.Return<string, StorageError, Disk | Scope.Scope> {
  const disk = yield* Disk
  const { directory, nodeId } = claim
  const pathOf = (name: string) => join(directory, name)
  const has = (name: string) => attempt(() => disk.status(pathOf(name)) !== undefined)

  yield* attempt(() => disk.makeDirectory(directory))
  // Before the lock, whose file would be the first thing that we wrote in someone else's folder.
  for (const name of KAFKA_FILES) {
    if (yield* has(name)) {
      return yield* refuse(directory, `belongs to Apache Kafka (it holds ${name}): choose an empty folder`)
    }
  }
  yield* lock(disk, directory)

  const identity = yield* attempt(() => readWhole(disk, pathOf(FileName.identity)))
  const knownClusterId = identity && (yield* checkIdentity(claim, identity))
  const hasCatalog = yield* has(FileName.catalog)
  if (knownClusterId !== undefined && hasCatalog) return knownClusterId

  // Starting afresh here would delete the partitions, as those of topics that do not exist.
  if (yield* attempt(() => disk.list(directory).some((name) => isPartitionFolder(disk, directory, name)))) {
    const missing = hasCatalog ? FileName.identity : FileName.catalog
    return yield* refuse(directory, `has partitions but no ${missing}: restore that file, or choose an empty folder`)
  }
  const clusterId = knownClusterId ?? claim.clusterId ?? (yield* newClusterId)
  const identityText = `${Schema.encodeSync(Identity)({ format: FORMAT, clusterId, nodeId })}\n`
  yield* Effect.all([
    hasCatalog ? Effect.void : replace(disk, pathOf(FileName.catalog), catalogLine.encode([])),
    replace(disk, pathOf(FileName.identity), Buffer.from(identityText)),
    // The parent need not be ours to read.
    Effect.ignore(disk.syncDirectory(dirname(directory)))
  ], { concurrency: "unbounded" })
  return clusterId
})
