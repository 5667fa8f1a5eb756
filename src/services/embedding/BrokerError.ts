import * as Schema from "effect/Schema"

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
