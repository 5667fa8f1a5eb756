import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { BrokerError } from "../../services/embedding/BrokerError.ts"

/** `what` names the input in the message. */
export const checked = <A>(
  what: string,
  schema: Schema.Codec<A, unknown>,
  input: unknown
): Effect.Effect<A, BrokerError> =>
  Effect.mapError(
    Schema.decodeUnknownEffect(schema)(input, { onExcessProperty: "error" }),
    ({ message }) => new BrokerError({ reason: "Invalid", message: `Invalid ${what}: ${message}` })
  )
