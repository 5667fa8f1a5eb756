/** Kafka's protocol with its sessions. Workers import this module by URL. */
import * as Effect from "effect/Effect"
import type { Door } from "../../schema/authentication/Door.ts"
import makeKafkaProtocol, { type KafkaProtocolOptions } from "../../schema/messages/kafkaProtocol.ts"
import type { Protocol } from "../../schema/network/Protocol.ts"

export interface GuardedProtocolOptions extends KafkaProtocolOptions {
  readonly doors: ReadonlyArray<Door>
}

export default ({ doors, ...options }: GuardedProtocolOptions): Protocol => ({
  ...makeKafkaProtocol(options),
  // A broker whose listeners are all plain never loads this.
  sessions: doors.length === 0
    ? undefined
    : Effect.map(
      Effect.promise(() => import("../../fibers/authentication/sessions.ts")),
      ({ sessionsFor }) => sessionsFor(doors)
    )
})
