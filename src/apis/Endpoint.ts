/** The shape of each file in this folder: an API, and how to answer it. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Rights } from "../core/access/Rights.ts"
import type { Inspection } from "../schema/records/inspectBatch.ts"
import type { Api, RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import type { Client, Parked, Reply } from "../services/network/Router.ts"

/** What a request brings beside its body. */
export interface Call {
  readonly version: number
  readonly clientId: string
  readonly client: Client
  /** Most endpoints need not look: their guard has. */
  readonly rights: Rights
  /** What the Processor found in each batch of a Produce request, in the request's order. */
  readonly inspections: ReadonlyArray<Inspection>
  /** Closes once the response is written. */
  readonly scope: Scope.Scope
}

/** A response body, or one of the replies that carry none. */
export type Answer<A extends Api> = ResponseOf<A> | Exclude<Reply<never>, { readonly _tag: "Send" }>

export type Serve<A extends Api> = (request: RequestOf<A>, call: Call) => Effect.Effect<Answer<A> | Parked<Answer<A>>>

export interface Endpoint<R> {
  readonly api: Api
  /** Takes the services that it needs, once. */
  readonly make: Effect.Effect<Serve<Api>, never, R>
}

export const endpoint = <A extends Api, R>(api: A, make: Effect.Effect<Serve<A>, never, R>): Endpoint<R> => ({
  api,
  // The router gives an endpoint only what its own API decoded.
  make: Effect.map(make, (serve) => serve as Serve<Api>)
})
