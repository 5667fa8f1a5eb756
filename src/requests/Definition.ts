/** What each file of `src/apis/` says of its API. CONTRIBUTING.md shows how to write one. */
import type * as Effect from "effect/Effect"
import type { Messages } from "../schema/messages/apis.ts"
import type { Api } from "../schema/wire/Api.ts"
import type { Serve } from "./Call.ts"
import type { Guard } from "./Guard.ts"
import type { ByteQuota } from "./metered.ts"
import type { Enveloped, Outcome } from "./parking.ts"
import type { Refuse, Veto } from "./refuse.ts"

/** The first three have no defaults, since a wrong guess at any of them could let a client in or hide its denial. */
interface Parts<A extends Api, R> {
  /** Who may call it. */
  readonly guard: Guard<A>
  /** Its response to a request that is denied, or that a fault or a middleware stops. */
  readonly refuse: Refuse<A>
  /** Takes the services that it needs, once, and yields the function that answers each request. */
  readonly serve: Effect.Effect<Serve<A>, never, R>

  /** Each request gets a span with the API's name. What producers and consumers send all day must not pay for one. */
  readonly isAdministrative?: true
  /** It never waits on the Handler, so the Router need not stand ready to park it. */
  readonly parksItself?: true
  /** For an API that carries records. */
  readonly byteQuota?: ByteQuota<A>
  /** How a fault or a middleware stops it, where `vetoPlainly` will not do. */
  readonly veto?: (request: Enveloped<A>, veto: Veto) => Effect.Effect<Outcome>
}

export interface Definition<A extends Api, R> extends Parts<A, R> {
  readonly api: A
}

export const define = <A extends Api, R>(api: A, parts: Parts<NoInfer<A>, R>): Definition<A, R> => ({ api, ...parts })

/** A definition of each declared message, under that message's name, and nothing else. */
type Complete<List> = {
  readonly [Name in keyof Messages | keyof List]: Name extends keyof Messages ? Definition<Messages[Name], unknown>
    : "has no message in src/schema/messages/"
}

/** The services that the definitions of a list take. */
export type Needs<List> = {
  [Name in keyof List]: List[Name] extends { readonly serve: Effect.Effect<unknown, never, infer R> } ? R : never
}[keyof List]

/** The definitions of `apis/list.ts`, each at its API's key. A list that differs from the messages does not compile. */
export const byKey = <List extends Complete<List>>(list: List): ReadonlyArray<Definition<Api, Needs<List>>> => {
  const definitions: Array<Definition<Api, Needs<List>>> = []
  // Their types may be forgotten, since each is given only what was decoded under its own key.
  for (const each of Object.values(list as object) as typeof definitions) definitions[each.api.key] = each
  return definitions
}
