import * as Schema from "effect/Schema"

/** A broker cannot be used. The message is one line with the cause, and never holds a password. */
export class PeerError extends Schema.TaggedError<PeerError>()("PeerError", {
  /** Only "Unreachable" and "Closed" may pass by themselves. */
  reason: Schema.Literals(["Unreachable", "Closed", "NotKafka", "Tls", "Authentication"]),
  message: Schema.String
}) {}
