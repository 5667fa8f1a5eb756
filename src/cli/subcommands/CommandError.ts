import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { errorName } from "../../schema/observability/errorName.ts"
import { printable } from "../../schema/observability/printable.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

/** A subcommand cannot do its work. The message is one line with the cause, and the cure if there is one. */
export class CommandError extends Schema.TaggedError<CommandError>()("CommandError", {
  message: Schema.String,
  /** The work has moved to another broker, or is about to. */
  mayPass: Schema.optionalKey(Schema.Boolean)
}) {}

export const failWith = (message: string, mayPass: boolean = false): Effect.Effect<never, CommandError> =>
  Effect.fail(new CommandError({ message: printable(message), mayPass }))

/** A leader may hear of a new topic later than the broker that named it. */
const PASSING: ReadonlySet<number> = new Set([
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.LeaderNotAvailable,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.NotCoordinator
])

interface Outcome {
  readonly errorCode: number
  readonly errorMessage?: string | null
}

/** Fails if the broker refused. `action` completes "Cannot ...". */
export const check = (action: string, { errorCode, errorMessage }: Outcome): Effect.Effect<void, CommandError> => {
  if (errorCode === ErrorCode.None) return Effect.void
  const cause = errorMessage ? `${errorMessage} (${errorName(errorCode)})` : errorName(errorCode)
  return failWith(`Cannot ${action}: ${cause}`, PASSING.has(errorCode))
}

/** The same, but only for a refusal that may pass. */
export const checkNotMoved = (action: string, outcome: Outcome): Effect.Effect<void, CommandError> =>
  PASSING.has(outcome.errorCode) ? check(action, outcome) : Effect.void
