/** The one error that a program gets from the broker which it hosts. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { errorName, type Refusal } from "../schema/wire/ErrorCode.ts"

/** An embedded broker could not do what its host asked. The message gives the cause. */
export class BrokerError extends Schema.TaggedError<BrokerError>()("BrokerError", {
  reason: Schema.Literals([
    /** A wire client would have got `errorCode`. */
    "Refused",
    /** The group is being read by wire clients, or by another Stream of the same topic. */
    "GroupInUse",
    "Stopped",
    /** The arguments make no sense. */
    "Invalid",
    /** What a test waited for did not come about. */
    "TimedOut"
  ]),
  message: Schema.String,
  errorCode: Schema.optionalKey(Schema.Int)
}) {}

export const brokerStopped = (): BrokerError =>
  new BrokerError({ reason: "Stopped", message: "The broker has stopped" })

/** Words a refusal for the host. `action` completes "Cannot". */
export const cannot =
  (action: string) => <A, R>(effect: Effect.Effect<A, Refusal, R>): Effect.Effect<A, BrokerError, R> =>
    Effect.mapError(
      effect,
      ({ errorCode, errorMessage }) =>
        new BrokerError({
          reason: "Refused",
          errorCode,
          message: `Cannot ${action}: ${errorMessage ?? errorName(errorCode)}`
        })
    )
