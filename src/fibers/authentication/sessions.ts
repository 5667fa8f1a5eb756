/** The sessions of one Processor. With SASL a client is its user, and with TLS alone it is its certificate's subject. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import type { Directory, Found } from "../../core/authentication/exchanges.ts"
import { isPassword } from "../../core/authentication/scram.ts"
import type { CredentialQuestion, Door } from "../../schema/authentication/Door.ts"
import { type MappingRule, mapSubject } from "../../schema/authentication/mappingRules.ts"
import { subjectOf } from "../../schema/authentication/subjectOf.ts"
import type { OpenSession, Session } from "../../schema/network/Session.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { ANONYMOUS } from "../../services/network/Router.ts"
import { SaslSession } from "./SaslSession.ts"

/** Hashing shares Node's pool of threads with the syncs of the log, and must leave them room. */
export const HASHES_AT_ONCE_MAX = 1

const settled = (principal: string): Session => ({
  principal,
  strangerFrameBytesMax: 0,
  claims: () => false,
  answer: () => Effect.succeed({})
})

const byCertificate = (rules: ReadonlyArray<MappingRule>): OpenSession => ({ certificate }) =>
  Result.gen(function*() {
    if (certificate === undefined) return settled(ANONYMOUS)
    const subject = yield* Result.try({
      try: () => subjectOf(certificate),
      catch: () => "its certificate is not in DER"
    })
    const user = mapSubject(rules, subject)
    return user
      ? settled(`User:${user}`)
      : yield* Result.fail(`ssl.principal.mapping.rules give no name to ${quoted(subject)}`)
  })

export const sessionsFor = (doors: ReadonlyArray<Door>): ReadonlyMap<string, OpenSession> => {
  const hashing = Semaphore.makeUnsafe(HASHES_AT_ONCE_MAX)

  const opener = ({ listener, mappingRules = [], sasl }: Door): OpenSession =>
    sasl === undefined ? byCertificate(mappingRules) : ({ ask, nowMs }) => {
      const directory: Directory = {
        find: (mechanism, user) =>
          ask({ listener, mechanism, user } satisfies CredentialQuestion) as Effect.Effect<Found>,
        isPassword: (credential, password) => hashing.withPermit(isPassword(credential, password))
      }
      return Result.succeed(new SaslSession(sasl, directory, nowMs))
    }
  return new Map(doors.map((door) => [door.listener, opener(door)]))
}
