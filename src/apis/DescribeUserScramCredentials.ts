/** DescribeUserScramCredentials 0. The users of a JAAS line are settings, and are not among these. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { gathering } from "../requests/repeats.ts"
import { mapping } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { credentialIn, resourceOf, SCRAM, SCRAM_MECHANISMS, usersIn } from "../schema/credentials.ts"
import { DescribeUserScramCredentials } from "../schema/messages/security.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Catalog } from "../services/Catalog.ts"

const USER_COST = 10

export default define(DescribeUserScramCredentials, {
  guard: onCluster("Describe"),
  refuse: ({ users }, errorCode) => ({
    errorCode,
    results: (users ?? []).map(({ name }) => ({ user: name, errorCode }))
  }),
  isAdministrative: true,
  serve: Effect.map(Catalog, (catalog) => {
    const describe = (user: string, mentions: number) => {
      const stored = catalog.overrides.get(resourceOf(user))
      if (mentions > 1) return { user, errorCode: ErrorCode.DuplicateResource, errorMessage: "The user is named twice" }
      if (stored === undefined) {
        return { user, errorCode: ErrorCode.ResourceNotFound, errorMessage: "There is no such user" }
      }
      const credentials = SCRAM_MECHANISMS.flatMap((mechanism) => credentialIn(stored, mechanism) ?? [])
      return {
        user,
        credentialInfos: credentials.map(({ iterations, mechanism }) => ({
          mechanism: SCRAM[mechanism].code,
          iterations
        }))
      }
    }

    return Effect.fnUntraced(function*({ users }) {
      const names = users?.length ? users.map(({ name }) => name) : usersIn(catalog.overrides)
      const mentions = yield* inTurns(gathering(names, (name) => name))
      return { results: yield* inTurns(mapping(mentions, ([user, { length }]) => describe(user, length), USER_COST)) }
    })
  })
})
