/** The Catalog's entries of one kind, decoded, and kept up with whichever broker changes them. */
import * as Effect from "effect/Effect"
import { isEmptyRecord } from "effect/Record"
import type * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { subscribe } from "../runtime/changes.ts"
import type { StoredKind } from "../schema/access.ts"
import type { CatalogChange, Overrides } from "../schema/CatalogChange.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { Catalog, whileStale } from "../services/Catalog.ts"

interface Index<A> {
  add(value: A): void
  delete(value: A): void
}

interface CatalogView<A> {
  /** By their resource in the Catalog. */
  readonly entries: ReadonlyMap<string, A>
  /** `decide` sees the entries with no other change by this broker under way. */
  readonly change: (
    decide: () => Result.Result<ReadonlyArray<CatalogChange>, Refusal>
  ) => Effect.Effect<void, Refusal>
}

export const catalogView = Effect.fnUntraced(function*<A>(
  kind: StoredKind<A>,
  index: Index<A>
): Effect.fn.Return<CatalogView<A>, never, Catalog | Scope.Scope> {
  const catalog = yield* Catalog
  const oneChangeAtATime = yield* Semaphore.make(1)
  const entries = new Map<string, A>()

  const apply = (overrides: Overrides, resource: string): void => {
    if (!resource.startsWith(kind.prefix)) return
    const former = entries.get(resource)
    if (former !== undefined) index.delete(former)
    if (isEmptyRecord(overrides)) return void entries.delete(resource)
    const value = kind.read(overrides)
    entries.set(resource, value)
    index.add(value)
  }
  catalog.overrides.forEach(apply)
  yield* subscribe(catalog, (change) => change._tag === "PutOverrides" && apply(change.overrides, change.resource))

  const change: CatalogView<A>["change"] = (decide) =>
    Effect.suspend(() => Effect.fromResult(decide())).pipe(
      Effect.flatMap((changes) => changes.length === 0 ? Effect.void : catalog.commit(changes)),
      whileStale,
      Effect.catchTag("StorageError", ({ message }) => Effect.fail(refusal(ErrorCode.KafkaStorageError, message))),
      (changing) => oneChangeAtATime.withPermit(changing)
    )

  return { entries, change }
})
