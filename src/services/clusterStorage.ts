/** Where a cluster keeps everything: a database, and perhaps an object store for the batches. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Statement } from "../cluster/postgres/statements.ts"
import { StorageError } from "./StorageError.ts"

export const STATEMENT_TIMEOUT_MS = 5000

/**
 * PostgreSQL, one statement at a time. No transaction spans two round trips, so a broker that freezes or is cut off
 * holds no lock that the others need.
 */
export class Database extends Context.Service<Database, {
  /** It fails with "Failed" within the timeout. The statement may have run even so, or may yet. */
  readonly run: <Params extends ReadonlyArray<unknown>, Row>(
    statement: Statement<Params, Row>,
    params: NoInfer<Params>,
    timeoutMs?: number
  ) => Effect.Effect<ReadonlyArray<Row>, StorageError>
  /** One element after each change of the Catalog, the members or the leaders, until the connection fails. */
  readonly news: Stream.Stream<unknown, StorageError>
}>()("effect-broker/Database") {}

/** The most names that S3 lists or removes at once. */
export const OBJECTS_PER_REQUEST_MAX = 1000

/** An object that the store would not delete, as under a legal hold, and what it said. */
interface Kept {
  readonly name: string
  readonly reason: string
}

/** A folder of objects that are written once. Each call fails with "Failed" within a bounded time. */
export interface ObjectStore {
  readonly put: (name: string, bytes: Uint8Array) => Effect.Effect<void, StorageError>
  /** Short at the object's end, and `undefined` if there is no such object. */
  readonly get: (name: string, position: number, length: number) => Effect.Effect<Uint8Array | undefined, StorageError>
  /** The next names, in order. There may be few, but none only at the end. */
  readonly list: (after: string) => Effect.Effect<ReadonlyArray<string>, StorageError>
  /** Up to `OBJECTS_PER_REQUEST_MAX`. All are gone but those that it yields. If it fails, any may be left. */
  readonly remove: (names: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Kept>, StorageError>
}

export const failed = (message: string): StorageError => new StorageError({ reason: "Failed", message })

/** Gives up on a wait, with an error that may be retried. `what` completes "... took more than". */
export const within =
  (timeoutMs: number, what: string) =>
  <A, R>(work: Effect.Effect<A, StorageError, R>): Effect.Effect<A, StorageError, R> =>
    Effect.timeoutOrElse(Effect.interruptible(work), {
      duration: timeoutMs,
      orElse: () => Effect.fail(failed(`${what} took more than ${Math.round(timeoutMs)} ms`))
    })
