import * as Effect from "effect/Effect"
import { errorName } from "../../schema/observability/errorName.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { BrokerError } from "../../services/embedding/BrokerError.ts"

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
