/** ACLs that are kept in the Catalog. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { mapping } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { removal, storedAcl } from "../schema/access.ts"
import { isBroker } from "../schema/credentials.ts"
import { splitPrincipals, STANDARD_AUTHORIZER } from "../schema/settings/brokerTable.ts"
import { ErrorCode, refusal } from "../schema/wire/ErrorCode.ts"
import { catalogView } from "../security/catalogView.ts"
import { AclIndex } from "../security/state/AclIndex.ts"
import { RightsByAcl, UNRESTRICTED } from "../security/state/Rights.ts"
import { ACLS_MAX, Authorizer } from "../services/access.ts"
import type { Catalog } from "../services/Catalog.ts"
import { Settings } from "../services/Settings.ts"

/** To hash and encode an ACL. */
const ENTRY_COST = 20
const TOO_MANY = refusal(ErrorCode.PolicyViolation, `The broker keeps ${ACLS_MAX} ACLs at most`)

const make = Effect.gen(function*() {
  const { current } = yield* Settings
  const isOn = current["authorizer.class.name"] === STANDARD_AUTHORIZER
  const superUsers = new Set(splitPrincipals(current["super.users"]))
  const index = new AclIndex(current["allow.everyone.if.no.acl.found"])
  const { change, entries } = yield* catalogView(storedAcl, index)
  if (!isOn && entries.size > 0) {
    yield* Effect.logWarning(`The stored ACLs are not in force: set authorizer.class.name=${STANDARD_AUTHORIZER}`)
  }

  return Authorizer.of({
    isOn,
    rightsOf: (subject) =>
      !isOn || superUsers.has(subject.principal) || isBroker(subject.principal)
        ? UNRESTRICTED
        : new RightsByAcl(index, subject),
    acls: () => entries.values(),
    add: Effect.fn("Authorizer.add")(function*(acls) {
      yield* Effect.annotateCurrentSpan({ count: acls.length })
      const distinct = new Map(
        yield* inTurns(mapping(acls, (acl) => [storedAcl.resourceOf(acl), storedAcl.put(acl)] as const, ENTRY_COST))
      )
      yield* change(() => {
        const changes = [...distinct].flatMap(([resource, put]) => entries.has(resource) ? [] : put)
        return entries.size + changes.length > ACLS_MAX ? Result.fail(TOO_MANY) : Result.succeed(changes)
      })
    }),
    remove: Effect.fn("Authorizer.remove")(function*(acls) {
      yield* Effect.annotateCurrentSpan({ count: acls.length })
      const changes = yield* inTurns(mapping(acls, (acl) => removal(storedAcl.resourceOf(acl)), ENTRY_COST))
      yield* change(() => Result.succeed(changes))
    })
  })
})

export const AuthorizerLive: Layer.Layer<Authorizer, never, Catalog | Settings> = Layer.effect(Authorizer, make)
