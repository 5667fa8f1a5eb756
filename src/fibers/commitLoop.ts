/**
 * The changes of all logs wait in one line, and leave it in packs: one upload and one statement each. Uploads overlap,
 * and commits go one at a time, in order. A log that cannot be sure of a commit is closed, never patched up.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import * as Sql from "../cluster/postgres/statements.ts"
import type { Commits, SharedLog } from "../cluster/SharedLog.ts"
import { type Change, type Pack, pack, PACK_BYTES_MAX } from "../cluster/state/pack.ts"
import { weightOf } from "../cluster/state/Tail.ts"
import type { View } from "../cluster/View.ts"
import { makeRationedLog } from "../runtime/rationedLog.ts"
import { objectNamePrefix } from "../schema/clusterRows.ts"
import { Database, failed, type ObjectStore, within } from "../services/clusterStorage.ts"
import { StorageError } from "../services/StorageError.ts"
import { Supervision } from "../services/Supervision.ts"

export const UNCOMMITTED_BYTES_MAX = 64 * 2 ** 20
const ROOM_TIMEOUT_MS = 5000
const UPLOADS_MAX = 4
/** For how long a commit is sent again to learn its outcome. */
const RESOLVE_MS = 10_000
const RESOLVE_PAUSE_MS = 100
const DRAIN_TIMEOUT_MS = 500

interface Flight {
  readonly changesByLog: ReadonlyMap<SharedLog, ReadonlyArray<Change>>
  readonly pack: Pack
  readonly stowing: Fiber.Fiber<string | null, StorageError>
  readonly weight: number
}

/** A dropped segment is a row to change, and so weighs as much as an empty batch. */
const weightOfChange = ({ batch, droppedIds, snapshot }: Change): number =>
  weightOf(batch ?? snapshot?.bytes) + (droppedIds?.length ?? 0) * weightOf(undefined)

export const startCommits = Effect.fnUntraced(function*(
  view: View,
  objects: ObjectStore | undefined,
  uploadIntervalMs: number
): Effect.fn.Return<Commits, never, Database | Supervision | Scope.Scope> {
  const database = yield* Database
  const { supervise } = yield* Supervision
  const warn = yield* makeRationedLog
  const line: Array<readonly [SharedLog, Change]> = []
  const inFlight = new Set<Flight>()
  // With no upload to overlap, a pack is best sealed at the last moment.
  const flightsMax = objects === undefined ? 1 : UPLOADS_MAX
  const slots = Semaphore.makeUnsafe(flightsMax)
  const flights = yield* Queue.bounded<Flight>(flightsMax)
  const hasChanges = Latch.makeUnsafe()
  const hasFullPack = Latch.makeUnsafe()
  const hasRoom = Latch.makeUnsafe(true)
  const isEmpty = Latch.makeUnsafe(true)
  let lineBytes = 0
  let uncommittedBytes = 0
  let turn = 0
  let outage: StorageError | undefined
  let isDraining = false

  const add: Commits["add"] = (log, change) => {
    line.push([log, change])
    lineBytes += weightOfChange(change)
    uncommittedBytes += weightOfChange(change)
    if (uncommittedBytes >= UNCOMMITTED_BYTES_MAX) hasRoom.closeUnsafe()
    if (lineBytes >= PACK_BYTES_MAX) hasFullPack.openUnsafe()
    isEmpty.closeUnsafe()
    hasChanges.openUnsafe()
  }

  const admit: Commits["admit"] = (work) =>
    Effect.suspend(() => {
      if (isDraining) return Effect.fail(new StorageError({ reason: "Closed", message: "This broker is stopping" }))
      if (outage !== undefined) return Effect.fail(outage)
      if (uncommittedBytes < UNCOMMITTED_BYTES_MAX) return work()
      return Effect.andThen(within(ROOM_TIMEOUT_MS, "Waiting for earlier commits")(hasRoom.await), admit(work))
    })

  const stow: Commits["stow"] = (batches) =>
    Effect.suspend((): Effect.Effect<string | null, StorageError> => {
      if (objects === undefined || batches.length === 0) return Effect.succeed(null)
      if (view.lease === undefined) return Effect.fail(failed("This broker has no lease"))
      const name = `${objectNamePrefix(view.lease.clusterTimeMs)}-${randomUUID()}`
      view.unsettledUploads.set(name, view.nowMs)
      return Effect.as(objects.put(name, batches), name)
    })

  const settle: Commits["settle"] = (object) => {
    if (object !== null) view.unsettledUploads.delete(object)
  }

  const takePack = (): Omit<Flight, "stowing"> => {
    let [count, weight] = [0, 0]
    while (count < line.length && weight < PACK_BYTES_MAX) weight += weightOfChange(line[count++][1])
    const changesByLog = new Map<SharedLog, Array<Change>>()
    for (const [log, change] of line.splice(0, count)) {
      const changes = changesByLog.get(log)
      if (changes !== undefined) changes.push(change)
      else if (log.isServing) changesByLog.set(log, [change])
    }
    lineBytes -= weight
    if (lineBytes < PACK_BYTES_MAX) hasFullPack.closeUnsafe()
    if (line.length === 0) hasChanges.closeUnsafe()
    return { changesByLog, weight, pack: pack(changesByLog) }
  }

  const packLoop = Effect.gen(function*() {
    for (let nextUploadMs = -Infinity;;) {
      yield* hasChanges.await
      yield* slots.take(1)
      // The rest of a request, and whatever came with it, joins the pack meanwhile.
      yield* view.nowMs < nextUploadMs
        ? Effect.timeoutOption(hasFullPack.await, nextUploadMs - view.nowMs)
        : Effect.yieldNow
      const taken = takePack()
      if (taken.pack.objectBytes.length > 0) nextUploadMs = view.nowMs + uploadIntervalMs
      const flight = { ...taken, stowing: yield* Effect.forkChild(stow(taken.pack.objectBytes)) }
      inFlight.add(flight)
      yield* Queue.offer(flights, flight)
    }
  })

  /** What waits behind a failure would only meet the same, each after a timeout of its own. */
  const abandonAll = (cause: StorageError): Effect.Effect<void> => {
    for (const { changesByLog } of inFlight) for (const log of changesByLog.keys()) log.close(cause)
    for (const log of new Set(line.map(([log]) => log))) log.close(cause)
    return warn(cause.message)
  }

  const commit = Effect.fnUntraced(function*({ changesByLog, pack, stowing }: Flight) {
    const serving = () => [...changesByLog.keys()].filter((log) => log.isServing)
    if (serving().length === 0) return yield* Fiber.interrupt(stowing)
    const object = yield* Fiber.join(stowing)
    const [logs, session] = [serving(), view.lease?.session]
    if (logs.length === 0 || session === undefined) return
    // A log may have been closed and opened again during the upload. The database leaves out rows of logs not named.
    const ids = new Set(logs.map(({ id }) => id))
    const { databaseBytes, drops, extents, segments, snapshotBytes, snapshots } = pack
    const rows = [pack.logs.filter(({ id }) => ids.has(id)), segments, drops, extents, snapshots] as const
    const bytes = [object, databaseBytes, snapshotBytes] as const
    const send = Effect.result(database.run(Sql.commitLogs, [session, ++turn, ...rows, ...bytes]))
    for (const log of logs) log.isInDoubt = true

    const giveUpAtMs = view.nowMs + RESOLVE_MS
    let outcome = yield* send
    const wasRetried = Result.isFailure(outcome)
    while (Result.isFailure(outcome)) {
      outage = outcome.failure
      yield* Effect.sleep(RESOLVE_PAUSE_MS)
      if (serving().length === 0) return
      if (view.nowMs >= giveUpAtMs) return yield* outcome.failure
      outcome = yield* send
    }
    outage = undefined
    const [verdict] = outcome.success
    const refused = new Set(verdict.refused ?? ids)
    if (refused.size === 0 && logs.length === changesByLog.size) settle(object)
    for (const log of logs) {
      // After a retry, a refusal does not tell whether an earlier attempt was taken.
      log.isInDoubt = wasRetried && refused.has(log.id)
      if (!refused.has(log.id)) log.onCommitted(changesByLog.get(log) ?? [])
      else log.close(new StorageError({ reason: "Fenced", message: "PostgreSQL refused this broker's commit" }))
    }
    if (verdict.refused === null) yield* warn(`PostgreSQL refused the object ${object}, since it came too late`)
  })

  const commitLoop = Effect.gen(function*() {
    while (true) {
      const flight = yield* Queue.take(flights)
      yield* Effect.catch(commit(flight), abandonAll)
      outage = undefined
      inFlight.delete(flight)
      uncommittedBytes -= flight.weight
      if (uncommittedBytes < UNCOMMITTED_BYTES_MAX) hasRoom.openUnsafe()
      if (uncommittedBytes === 0) isEmpty.openUnsafe()
      yield* slots.release(1)
    }
  })

  const drain = Effect.andThen(
    Effect.acquireRelease(Effect.sync(() => isDraining = true), () => Effect.sync(() => isDraining = false)),
    Effect.ignore(within(DRAIN_TIMEOUT_MS, "Draining")(isEmpty.await))
  )

  yield* supervise("packing", packLoop)
  yield* supervise("commits", commitLoop)
  return { admit, add, hasObjects: objects !== undefined, stow, settle, drain }
})
