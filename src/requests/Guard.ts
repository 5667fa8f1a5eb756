/**
 * A guard says what an API authorises. It stands before `serve`: it refuses the request or a part of it, hands on
 * the rest, and keeps out of the response what the client may not see. Requests with unrestricted rights pass it by.
 */
import * as Effect from "effect/Effect"
import { isTagged } from "effect/Predicate"
import { makeRationedLog, type Warn } from "../runtime/rationedLog.ts"
import { filtering, type Steps } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import type { Operation } from "../schema/access.ts"
import { servedApi } from "../schema/messages/envelope.ts"
import type { Api, RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import type { Rights } from "../security/state/Rights.ts"
import { type Parked, parked } from "../services/Router.ts"
import type { Topics } from "../services/Topics.ts"
import { type Answer, type Call, isBody, mapAnswer, type Serve, type Served } from "./Call.ts"
import { joined, type Refuse, type TopicRef } from "./refuse.ts"

interface Sifted<A> {
  readonly allowed: ReadonlyArray<A>
  readonly denied: ReadonlyArray<A>
}

export function* sifting<A>(items: Iterable<A>, isAllowed: (item: A) => boolean, cost: number): Steps<Sifted<A>> {
  const sifted = { allowed: [] as Array<A>, denied: [] as Array<A> }
  for (const item of items) {
    sifted[isAllowed(item) ? "allowed" : "denied"].push(item)
    yield cost
  }
  return sifted
}

/** The names of a request's lists. */
export type ListIn<R> = { [Name in keyof R]: R[Name] extends ReadonlyArray<unknown> ? Name : never }[keyof R]
type ItemOf<List> = List extends ReadonlyArray<infer Item> ? Item : never
type WithTopics = { readonly topics: ReadonlyArray<TopicRef> }

export type Verdict<A extends Api> = Effect.Effect<Served<A>>

export type Guard<A extends Api> = (request: RequestOf<A>, gate: Gate<A>) => Verdict<A>

export const DENIED = {
  Topic: ErrorCode.TopicAuthorizationFailed,
  Group: ErrorCode.GroupAuthorizationFailed,
  Cluster: ErrorCode.ClusterAuthorizationFailed,
  TransactionalId: ErrorCode.TransactionalIdAuthorizationFailed
} as const

/** Changes the response, now or once it is ready. */
export const amend = <A extends Api>(verdict: Verdict<A>, change: (body: ResponseOf<A>) => ResponseOf<A>): Verdict<A> =>
  Effect.map(verdict, (served) => mapAnswer(served, (answer): Answer<A> => isBody(answer) ? change(answer) : answer))

/** For a change that asks about each item of a list, which may be as long as the broker has topics or groups. */
export const amendInTurns = <A extends Api>(
  verdict: Verdict<A>,
  change: (body: ResponseOf<A>) => Steps<ResponseOf<A>>
): Verdict<A> => {
  const changed = (answer: Answer<A>): Effect.Effect<Answer<A>> =>
    isBody(answer) ? inTurns(change(answer)) : Effect.succeed(answer)
  return Effect.flatMap(verdict, (served): Verdict<A> => {
    if (!isTagged(served, "Parked")) return changed(served as Answer<A>)
    const { answer, hurry } = served as Parked<Answer<A>>
    return Effect.succeed(parked(Effect.flatMap(answer, changed), hurry))
  })
}

/** Apart from the request, so that parked work does not keep its frame. */
const adding = <Body extends object>(refused: object) => (served: Body): Body => joined(served, refused)

/** One request at its guard. */
export class Gate<A extends Api> {
  readonly rights: Rights
  readonly call: Call
  readonly #refuse: Refuse<A>
  readonly #serve: Serve<A>
  readonly #topics: Topics["Service"]

  constructor(refuse: Refuse<A>, serve: Serve<A>, topics: Topics["Service"], call: Call) {
    this.rights = call.rights
    this.call = call
    this.#refuse = refuse
    this.#serve = serve
    this.#topics = topics
  }

  /** Undefined for an id that no topic has. */
  nameOf({ name, topic, topicId = NO_UUID }: TopicRef): string | undefined {
    return name || topic || (topicId === NO_UUID ? "" : this.#topics.byId.get(topicId)?.name)
  }

  exists(name: string): boolean {
    return this.#topics.byName.has(name)
  }

  /** An id that no topic has gives nothing away, and is left to `serve`. */
  mayOnTopic(operation: Operation, ref: TopicRef): boolean {
    const name = this.nameOf(ref)
    return name === undefined || this.rights.may(operation, "Topic", name)
  }

  /** For what a response lists unasked. */
  readonly sees = (name: string): boolean => this.rights.has("Describe", "Topic", name)

  /** `isAllowed` asks about one right. */
  sift<Item>(items: Iterable<Item>, isAllowed: (item: Item) => boolean): Effect.Effect<Sifted<Item>> {
    return inTurns(sifting(items, isAllowed, this.rights.cost))
  }

  /** Keeps the items that pass, as steps of an `amendInTurns`. */
  keeping<Item>(items: Iterable<Item>, isSeen: (item: Item) => boolean): Steps<Array<Item>> {
    return filtering(items, isSeen, this.rights.cost)
  }

  pass(request: RequestOf<A>, call: Call = this.call): Verdict<A> {
    return this.#serve(request, call)
  }

  refuse(request: RequestOf<A>, errorCode: ErrorCode): Verdict<A> {
    return Effect.succeed(this.#refuse(request, errorCode))
  }

  /** Serves the allowed items of one of the request's lists, and answers the others with `errorCode`. */
  passAllowed<Name extends ListIn<RequestOf<A>>>(
    request: RequestOf<A>,
    list: Name,
    errorCode: ErrorCode,
    isAllowed: (item: ItemOf<RequestOf<A>[Name]>) => boolean,
    next: (allowed: RequestOf<A>) => Verdict<A> = (allowed) => this.pass(allowed)
  ): Verdict<A> {
    const items = request[list] as ReadonlyArray<ItemOf<RequestOf<A>[Name]>>
    return Effect.flatMap(this.sift(items, isAllowed), ({ allowed, denied }) => {
      if (denied.length === 0) return next(request)
      const refused = this.#refuse({ ...request, [list]: denied }, errorCode)
      return allowed.length === 0
        ? Effect.succeed(refused)
        : amend(next({ ...request, [list]: allowed }), adding(refused))
    })
  }

  /** Serves those of the request's `topics` on which the client has a right. */
  passTopics(request: RequestOf<A> & WithTopics, operation: Operation): Verdict<A> {
    const list = "topics" as ListIn<RequestOf<A>>
    return this.passAllowed(request, list, DENIED.Topic, (topic) => this.mayOnTopic(operation, topic as TopicRef))
  }
}

/** Needs no rights. */
export const open = <A extends Api>(request: RequestOf<A>, gate: Gate<A>): Verdict<A> => gate.pass(request)

/** Its `serve` looks at `call.rights` itself, since it finds out only as it goes which resources are concerned. */
export const guardedWithin = open

/** Needs one right on the cluster. */
export const onCluster = (operation: Operation) => <A extends Api>(request: RequestOf<A>, gate: Gate<A>): Verdict<A> =>
  gate.rights.may(operation, "Cluster") ? gate.pass(request) : gate.refuse(request, DENIED.Cluster)

/** Needs one right on the request's group. */
export const onGroup =
  (operation: Operation) =>
  <A extends Api>(request: RequestOf<A> & { readonly groupId: string }, gate: Gate<A>): Verdict<A> =>
    gate.rights.may(operation, "Group", request.groupId) ? gate.pass(request) : gate.refuse(request, DENIED.Group)

/** Needs one right on each of the request's topics. */
export const onTopics =
  (operation: Operation) => <A extends Api>(request: RequestOf<A> & WithTopics, gate: Gate<A>): Verdict<A> =>
    gate.passTopics(request, operation)

const NAME_LENGTH_MAX = 256

const report = (warn: Warn, apiKey: number, { client, rights: { denial } }: Call): Effect.Effect<void> => {
  if (denial === undefined) return Effect.void
  const { principal, remoteAddress } = client
  const resource = `${denial.type} ${JSON.stringify(denial.name.slice(0, NAME_LENGTH_MAX))}`
  return Effect.annotateLogs(
    warn(`Denied ${principal} at ${remoteAddress} ${denial.operation} on ${resource}, in ${servedApi(apiKey).name}`),
    { event: "access_denied", principal }
  )
}

type LogDenial = (apiKey: number, call: Call) => (served: Served<Api>) => Effect.Effect<Served<Api>>

/** A client is told only that it may not, so the log says which ACL it lacks. Parked work may be denied later. */
export const makeDenialLog: Effect.Effect<LogDenial> = Effect.map(
  makeRationedLog,
  (warn) => (apiKey, call) => (served) => {
    if (call.rights.denial !== undefined || !isTagged(served, "Parked")) {
      return Effect.as(report(warn, apiKey, call), served)
    }
    const { answer, hurry } = served as Parked<Answer<Api>>
    return Effect.succeed(parked(Effect.tap(answer, () => report(warn, apiKey, call)), hurry))
  }
)
