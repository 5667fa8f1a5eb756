/** A folder of objects that are written once. Each call fails with "Failed" within a bounded time. */
import type * as Effect from "effect/Effect"
import type { StorageError } from "../log/StorageError.ts"

/** The most names that S3 lists or removes at once. */
export const OBJECTS_PER_REQUEST_MAX = 1000

/** An object that the store would not delete, as under a legal hold, and what it said. */
export interface Kept {
  readonly name: string
  readonly reason: string
}

export interface ObjectStore {
  readonly put: (name: string, bytes: Uint8Array) => Effect.Effect<void, StorageError>
  /** Short at the object's end, and `undefined` if there is no such object. */
  readonly get: (name: string, position: number, length: number) => Effect.Effect<Uint8Array | undefined, StorageError>
  /** The next names, in order. There may be few, but none only at the end. */
  readonly list: (after: string) => Effect.Effect<ReadonlyArray<string>, StorageError>
  /** Up to `OBJECTS_PER_REQUEST_MAX`. All are gone but those that it yields. If it fails, any may be left. */
  readonly remove: (names: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Kept>, StorageError>
}
