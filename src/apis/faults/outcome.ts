/** A route ends in a reply, or in parked work that yields one. These treat both alike. */
import * as Effect from "effect/Effect"
import type { KafkaRequest, KafkaResponse } from "../../schema/messages/envelope.ts"
import { type Parked, parked, type Reply } from "../../services/network/Router.ts"

export type KafkaReply = Reply<KafkaResponse>
export type Outcome = KafkaReply | Parked<KafkaReply>
export type Route = (request: KafkaRequest) => Effect.Effect<Outcome>

export const replyOf = (outcome: Outcome): Effect.Effect<KafkaReply> =>
  outcome._tag === "Parked" ? outcome.answer : Effect.succeed(outcome)

export const hurryOf = (outcome: Outcome): (() => void) | undefined =>
  outcome._tag === "Parked" ? outcome.hurry : undefined

export const mapReply = (outcome: Outcome, change: (reply: KafkaReply) => KafkaReply): Outcome =>
  outcome._tag === "Parked" ? parked(Effect.map(outcome.answer, change), outcome.hurry) : change(outcome)
