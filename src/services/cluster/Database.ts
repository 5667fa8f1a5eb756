/**
 * PostgreSQL, one statement at a time. No transaction spans two round trips, so a broker that freezes or is cut off
 * holds no lock that the others need.
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Statement } from "../../schema/cluster/statements.ts"
import type { StorageError } from "../log/StorageError.ts"

export const STATEMENT_TIMEOUT_MS = 5000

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
