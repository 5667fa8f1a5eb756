/** A Kafka client as small as the subcommands allow: one connection to one broker, and one request at a time. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Answer, Call, Request } from "../../layers/client/callOver.ts"
import { connectToBroker, type Destination } from "../../layers/client/connectToBroker.ts"
import type { PeerError } from "../../layers/client/PeerError.ts"
import { errorName } from "../../schema/observability/errorName.ts"
import { printable } from "../../schema/observability/printable.ts"
import type { Api } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

export type { Answer }

/** A subcommand cannot do its work. The message is one line with the cause, and the cure if there is one. */
export class CommandError extends Schema.TaggedError<CommandError>()("CommandError", { message: Schema.String }) {}

export const failWith = (message: string): Effect.Effect<never, CommandError> =>
  Effect.fail(new CommandError({ message: printable(message) }))

interface Outcome {
  readonly errorCode: number
  readonly errorMessage?: string | null
}

/** Fails if the broker refused. `action` completes "Cannot ...". */
export const check = (action: string, { errorCode, errorMessage }: Outcome): Effect.Effect<void, CommandError> =>
  errorCode === ErrorCode.None
    ? Effect.void
    : failWith(`Cannot ${action}: ${errorMessage ? `${errorMessage} (${errorName(errorCode)})` : errorName(errorCode)}`)

const CURES: Readonly<Record<PeerError["reason"], string>> = {
  Unreachable: "Start one, or name another with --bootstrap",
  Closed: "If it needs TLS or SASL, check --command-config",
  NotKafka: "Check --bootstrap and --command-config",
  Tls: "Check --command-config",
  Authentication: "Check --command-config"
}

const explain = ({ message, reason }: PeerError) => failWith(`${message}. ${CURES[reason]}`)

export class Client extends Context.Service<Client, { readonly call: Call }>()("effect-broker/cli/Client") {}

export const call = <A extends Api>(
  api: A,
  version: number,
  body: Request<A>
): Effect.Effect<Answer<A>, CommandError, Client> =>
  Effect.flatMap(Client, (client) => Effect.catch(client.call(api, version, body), explain))

export const openClient = (
  to: Omit<Destination, "clientId">
): Effect.Effect<Client["Service"], CommandError, Scope.Scope> =>
  connectToBroker({ ...to, clientId: "effect-broker-cli" }).pipe(
    Effect.map((call) => ({ call })),
    Effect.catch(explain)
  )
