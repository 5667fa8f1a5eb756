/** AlterUserScramCredentials 0. As in Kafka, a request may make one change to each user. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { resourceOf, storedAs, usersIn } from "../../schema/authentication/Credential.ts"
import {
  ITERATIONS_MAX,
  ITERATIONS_MIN,
  SCRAM,
  SCRAM_MECHANISMS,
  USER_NAME_LENGTH_MAX
} from "../../schema/authentication/mechanisms.ts"
import { credentialOf } from "../../core/authentication/scram.ts"
import type { CatalogChange, Overrides } from "../../schema/CatalogChange.ts"
import { AlterUserScramCredentials } from "../../schema/messages/authentication/AlterUserScramCredentials.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Catalog } from "../../services/log/Catalog.ts"
import { parked } from "../../services/network/Router.ts"
import { endpoint } from "../Endpoint.ts"
import { mentionsBy } from "../repeats.ts"

export const USERS_MAX = 100_000
export const SALT_BYTES_MAX = 256

type Request = RequestOf<typeof AlterUserScramCredentials>
type Change = Request["deletions" | "upsertions"][number]

const unacceptable = (message: string) => Result.fail(refusal(ErrorCode.UnacceptableCredential, message))

/** Yields all that is to be stored for the user. */
const decide = ([change, second]: ReadonlyArray<Change>, stored: Overrides): Result.Result<Overrides, Refusal> => {
  if (second !== undefined) {
    return Result.fail(refusal(ErrorCode.DuplicateResource, "A request may make only one change to a user"))
  }
  if (change.name === "" || change.name.length > USER_NAME_LENGTH_MAX || change.name.includes("\0")) {
    return unacceptable(`A user's name must have from 1 to ${USER_NAME_LENGTH_MAX} characters, and no NUL`)
  }
  const mechanism = SCRAM_MECHANISMS.find((each) => SCRAM[each].code === change.mechanism)
  if (mechanism === undefined) return Result.fail(refusal(ErrorCode.UnsupportedSaslMechanism, "There is no such mechanism"))
  if (!("salt" in change)) {
    return mechanism in stored
      ? Result.succeed(Record.remove(stored, mechanism))
      : Result.fail(refusal(ErrorCode.ResourceNotFound, `The user has no password for ${mechanism}`))
  }
  const { iterations, salt, saltedPassword } = change
  if (iterations < ITERATIONS_MIN || iterations > ITERATIONS_MAX) {
    return unacceptable(`The iterations must be from ${ITERATIONS_MIN} to ${ITERATIONS_MAX}`)
  }
  if (salt.length === 0 || salt.length > SALT_BYTES_MAX) return unacceptable(`The salt must have from 1 to ${SALT_BYTES_MAX} bytes`)
  if (saltedPassword.length !== SCRAM[mechanism].keyBytes) return unacceptable(`The password was not hashed for ${mechanism}`)
  return Result.succeed({ ...stored, ...storedAs(credentialOf({ mechanism, iterations, salt }, saltedPassword)) })
}

export const alterUserScramCredentials = endpoint(
  AlterUserScramCredentials,
  Effect.gen(function*() {
    const catalog = yield* Catalog
    const oneChangeAtATime = yield* Semaphore.make(1)

    const alter = Effect.fnUntraced(function*({ deletions, upsertions }: Request) {
      const changes: Array<CatalogChange> = []
      const refusals = new Map<string, Refusal>()
      const byUser = mentionsBy<Change, string>([...deletions, ...upsertions], ({ name }) => name)
      let userCount = usersIn(catalog.overrides).length
      for (const [user, mentions] of byUser) {
        const resource = resourceOf(user)
        const decided = decide(mentions, catalog.overrides.get(resource) ?? {})
        if (Result.isFailure(decided)) refusals.set(user, decided.failure)
        else if (catalog.overrides.has(resource) || userCount++ < USERS_MAX) {
          changes.push({ _tag: "PutOverrides", resource, overrides: decided.success })
        } else refusals.set(user, refusal(ErrorCode.PolicyViolation, `There may be ${USERS_MAX} users at most`))
        // A request may name thousands, and each takes three hashes.
        yield* Effect.yieldNow
      }
      const outcome = changes.length === 0 ? {} : yield* Effect.match(catalog.commit(changes), {
        onSuccess: () => ({}),
        onFailure: ({ message }) => refusal(ErrorCode.KafkaStorageError, message)
      })
      return { results: Array.from(byUser.keys(), (user) => ({ user, ...refusals.get(user) ?? outcome })) }
    })

    return (request) => Effect.succeed(parked(oneChangeAtATime.withPermit(alter(request))))
  })
)
