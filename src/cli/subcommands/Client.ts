/** A Kafka client as small as the subcommands allow: one connection to one broker, and one request at a time. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { connect } from "node:net"
import { PREFIX_BYTES } from "../../core/network/Inbox.ts"
import { requestCodec } from "../../schema/messages/envelope.ts"
import { errorName } from "../../schema/observability/errorName.ts"
import { printable } from "../../schema/observability/printable.ts"
import { formatHostPort } from "../../schema/settings/listeners.ts"
import type { Api } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { Decoded, Encodable } from "../../schema/wire/Field.ts"
import { Reader } from "../../schema/wire/Reader.ts"
import { structCodec } from "../../schema/wire/struct.ts"
import { Writer } from "../../schema/wire/Writer.ts"

const CLIENT_ID = "effect-broker-cli"
const ANSWER_WAIT_SECONDS = 30
/** Text read as a length, as from an HTTP port, is larger than this. */
const RESPONSE_BYTES_MAX = 512 * 2 ** 20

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

type Request<A extends Api> = Encodable<A["request"]["fields"]>
export type Answer<A extends Api> = Decoded<A["response"]["fields"]>

export class Client extends Context.Service<Client, {
  readonly exchange: (frame: Uint8Array) => Effect.Effect<Uint8Array, CommandError>
}>()("effect-broker/cli/Client") {}

const taggedFields = structCodec({}, { version: 0, flexible: true })

/** Each caller names the version that it was written for, so serving a newer one changes nothing here. */
export const call = Effect.fnUntraced(function*<A extends Api>(
  api: A,
  version: number,
  body: Request<A>
): Effect.fn.Return<Answer<A>, CommandError, Client> {
  const writer = new Writer()
  writer.int32(0)
  requestCodec.write(writer, { apiKey: api.key, version, correlationId: 0, clientId: CLIENT_ID, body })
  const frame = Buffer.from(writer.toBytes())
  frame.writeInt32BE(frame.length - PREFIX_BYTES)

  const reader = new Reader(yield* (yield* Client).exchange(frame), Infinity)
  return yield* Effect.try({
    try: () => {
      reader.int32()
      if (version >= api.flexibleSince) taggedFields.read(reader)
      return api.response.codec(version).read(reader) as Answer<A>
    },
    catch: () =>
      new CommandError({ message: `The answer to ${api.name} is not in Kafka's protocol. Check --bootstrap` })
  })
})

export const openClient = Effect.fnUntraced(function*(
  host: string,
  port: number
): Effect.fn.Return<Client["Service"], never, Scope.Scope> {
  const address = formatHostPort(host, port)
  const socket = yield* Effect.acquireRelease(
    Effect.sync(() => connect({ host, port, noDelay: true, keepAlive: true })),
    (opened) => Effect.sync(() => opened.destroy())
  )
  // The stream keeps an error until it is next read.
  socket.on("error", () => {})
  const chunks: AsyncIterator<Buffer, undefined> = socket[Symbol.asyncIterator]()

  const nextChunk = Effect.tryPromise({
    try: async () => (await chunks.next()).value,
    catch: (error) => {
      const cause = (error as NodeJS.ErrnoException).code ?? String(error)
      return new CommandError({
        message: `Cannot reach a broker at ${address} (${cause}). Start one, or name another with --bootstrap`
      })
    }
  })

  const exchange = Effect.fnUntraced(
    function*(request: Uint8Array) {
      socket.write(request)
      const parts: Array<Buffer> = []
      let [receivedBytes, frameBytes] = [0, Infinity]
      while (receivedBytes < frameBytes) {
        const chunk = (yield* nextChunk) ?? (yield* failWith(`The broker at ${address} closed the connection`))
        parts.push(chunk)
        receivedBytes += chunk.length
        if (frameBytes < Infinity || receivedBytes < PREFIX_BYTES) continue
        frameBytes = PREFIX_BYTES + Buffer.concat(parts, PREFIX_BYTES).readUInt32BE()
        if (frameBytes > RESPONSE_BYTES_MAX) yield* failWith(`${address} is not a Kafka port. Check --bootstrap`)
      }
      return Buffer.concat(parts).subarray(PREFIX_BYTES, frameBytes)
    },
    Effect.timeoutOrElse({
      duration: `${ANSWER_WAIT_SECONDS} seconds`,
      orElse: () => failWith(`The broker at ${address} gave no answer in ${ANSWER_WAIT_SECONDS} seconds`)
    })
  )
  return { exchange }
})
