/** AlterUserScramCredentials 0. As in Kafka, a request may make one change to each user. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { CHANGE_COST } from "../requests/refuse.ts"
import { gathering } from "../requests/repeats.ts"
import { inTurns, pace } from "../runtime/turns.ts"
import type { CatalogChange, Overrides } from "../schema/CatalogChange.ts"
import {
  FIRST_PASSWORD,
  isBrokerName,
  ITERATIONS_MAX,
  ITERATIONS_MIN,
  resourceOf,
  SCRAM,
  SCRAM_MECHANISMS,
  storedAs,
  USER_NAME_LENGTH_MAX,
  usersIn
} from "../schema/credentials.ts"
import { AlterUserScramCredentials } from "../schema/messages/security.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { credentialOf } from "../security/scram.ts"
import { Catalog, whileStale } from "../services/Catalog.ts"
import { parked } from "../services/Router.ts"

const USERS_MAX = 100_000
const SALT_BYTES_MAX = 256

type Request = RequestOf<typeof AlterUserScramCredentials>
type Change = Request["deletions" | "upsertions"][number]

/** From what is stored for a user to what will be. */
type Edit = (stored: Overrides) => Result.Result<Overrides, Refusal>

const TOO_MANY = refusal(ErrorCode.PolicyViolation, `There may be ${USERS_MAX} users at most`)

const unacceptable = (message: string) => Result.fail(refusal(ErrorCode.UnacceptableCredential, message))

const editFor = ([change, second]: ReadonlyArray<Change>): Result.Result<Edit, Refusal> => {
  if (second !== undefined) {
    return Result.fail(refusal(ErrorCode.DuplicateResource, "A request may make only one change to a user"))
  }
  if (change.name === "" || change.name.length > USER_NAME_LENGTH_MAX || change.name.includes("\0")) {
    return unacceptable(`A user's name must have from 1 to ${USER_NAME_LENGTH_MAX} characters, and no NUL`)
  }
  if (isBrokerName(change.name)) return unacceptable("That name is kept for a broker")
  const mechanism = SCRAM_MECHANISMS.find((each) => SCRAM[each].code === change.mechanism)
  if (mechanism === undefined) {
    return Result.fail(refusal(ErrorCode.UnsupportedSaslMechanism, "There is no such mechanism"))
  }
  if (!("salt" in change)) {
    const missing = refusal(ErrorCode.ResourceNotFound, `The user has no password for ${mechanism}`)
    return Result.succeed((stored) =>
      mechanism in stored
        ? Result.succeed(Record.remove(Record.remove(stored, FIRST_PASSWORD), mechanism))
        : Result.fail(missing)
    )
  }
  const { iterations, salt, saltedPassword } = change
  if (iterations < ITERATIONS_MIN || iterations > ITERATIONS_MAX) {
    return unacceptable(`The iterations must be from ${ITERATIONS_MIN} to ${ITERATIONS_MAX}`)
  }
  if (salt.length === 0 || salt.length > SALT_BYTES_MAX) {
    return unacceptable(`The salt must have from 1 to ${SALT_BYTES_MAX} bytes`)
  }
  if (saltedPassword.length !== SCRAM[mechanism].keyBytes) {
    return unacceptable(`The password was not hashed for ${mechanism}`)
  }
  const added = storedAs(credentialOf({ mechanism, iterations, salt }, saltedPassword))
  // Whoever replaces the first password does not expect it to live on under the other mechanism.
  return Result.succeed((stored) => Result.succeed(FIRST_PASSWORD in stored ? added : { ...stored, ...added }))
}

export default define(AlterUserScramCredentials, {
  guard: onCluster("Alter"),
  refuse: ({ deletions, upsertions }, errorCode) => ({
    results: Array.from(new Set([...deletions, ...upsertions].map(({ name }) => name)), (user) => ({ user, errorCode }))
  }),
  isAdministrative: true,
  serve: Effect.gen(function*() {
    const catalog = yield* Catalog
    const oneChangeAtATime = yield* Semaphore.make(1)

    /** It reads and commits in one step, so the Catalog can tell if another broker has come between. */
    const store = Effect.fnUntraced(
      function*(edits: ReadonlyMap<string, Edit>) {
        const changes: Array<CatalogChange> = []
        const refusals = new Map<string, Refusal>()
        let userCount = usersIn(catalog.overrides).length
        for (const [user, edit] of edits) {
          const resource = resourceOf(user)
          const edited = edit(catalog.overrides.get(resource) ?? {})
          if (Result.isFailure(edited)) refusals.set(user, edited.failure)
          else if (!catalog.overrides.has(resource) && userCount++ >= USERS_MAX) refusals.set(user, TOO_MANY)
          else changes.push({ _tag: "PutOverrides", resource, overrides: edited.success })
        }
        if (changes.length > 0) yield* catalog.commit(changes)
        return refusals
      },
      (storing) => oneChangeAtATime.withPermit(whileStale(storing))
    )

    const alter = Effect.fnUntraced(function*({ deletions, upsertions }: Request) {
      const edits = new Map<string, Edit>()
      const byUser = yield* inTurns(gathering<Change, string>([...deletions, ...upsertions], ({ name }) => name))
      for (const [user, mentions] of byUser) {
        edits.set(user, Result.getOrElse(editFor(mentions), (refused) => () => Result.fail(refused)))
        // A request may name thousands, and each takes three hashes.
        yield* pace(CHANGE_COST)
      }
      const outcomeFor = yield* Effect.match(store(edits), {
        onSuccess: (refusals) => (user: string) => refusals.get(user),
        onFailure: ({ message }) => () => refusal(ErrorCode.KafkaStorageError, message)
      })
      return { results: Array.from(edits.keys(), (user) => ({ user, ...outcomeFor(user) })) }
    })

    return (request) => Effect.succeed(parked(alter(request)))
  })
})
