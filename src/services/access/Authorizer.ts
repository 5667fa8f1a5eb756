/** The ACLs, and what they let each client do. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Subject } from "../../core/access/AclIndex.ts"
import type { Rights } from "../../core/access/Rights.ts"
import type { Acl } from "../../schema/access/Acl.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"

export const ACLS_MAX = 50_000

export class Authorizer extends Context.Service<Authorizer, {
  readonly isOn: boolean
  readonly rightsOf: (subject: Subject) => Rights
  readonly acls: () => Iterable<Acl>
  /** All or none. Like `remove`, it returns once the change is stored and in force. */
  readonly add: (acls: ReadonlyArray<Acl>) => Effect.Effect<void, Refusal>
  readonly remove: (acls: ReadonlyArray<Acl>) => Effect.Effect<void, Refusal>
}>()("effect-broker/Authorizer") {}
