/** One connection to a broker, as its client: with TLS and SASL if they are asked for, and one request at a time. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { connect, isIP, type Socket } from "node:net"
import { framedAs } from "../network/state/frameResponses.ts"
import { PREFIX_BYTES } from "../network/state/ReceiveBuffer.ts"
import { Reader } from "../runtime/Reader.ts"
import { monotonicMs } from "../runtime/time.ts"
import { ITERATIONS_MAX, ITERATIONS_MIN, type ScramMechanism } from "../schema/credentials.ts"
import { ApiVersions } from "../schema/messages/cluster.ts"
import { requestCodec } from "../schema/messages/envelope.ts"
import { SaslAuthenticate, SaslHandshake } from "../schema/messages/security.ts"
import { escapeName, readServerFinal, readServerFirst, writePlain } from "../schema/saslMessages.ts"
import type { ClientSecurity, Login } from "../schema/settings/clientSecurity.ts"
import { formatHostPort } from "../schema/settings/listeners.ts"
import type { Api } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Decoded, type Encodable, structCodec } from "../schema/wire/Field.ts"
import { Writer } from "../schema/wire/Writer.ts"
import { areEqual, credentialOf, newNonce, proofOf, saltPassword, sign } from "../security/scram.ts"

/** A broker cannot be used. The message is one line with the cause, and never holds a password. */
export class PeerError extends Schema.TaggedError<PeerError>()("PeerError", {
  /** Only "Unreachable" and "Closed" may pass by themselves. */
  reason: Schema.Literals(["Unreachable", "Closed", "NotKafka", "Tls", "Authentication"]),
  message: Schema.String
}) {}

export type Request<A extends Api> = Encodable<A["request"]["fields"]>
export type Answer<A extends Api> = Decoded<A["response"]["fields"]>

/** Each caller names the version that it was written for, so serving a newer one changes nothing here. */
export type Call = <A extends Api>(api: A, version: number, body: Request<A>) => Effect.Effect<Answer<A>, PeerError>

// A client's socket, plain or with TLS, that trades one frame for another.

const ANSWER_WAIT_SECONDS = 30
/** Text read as a length, as from an HTTP port, is larger than this. So is an alert of TLS. */
const RESPONSE_BYTES_MAX = 320 * 2 ** 20

export type Trade = (content: Uint8Array) => Effect.Effect<Uint8Array, PeerError>

const dialer = Effect.fnUntraced(function*(host: string, port: number, { acceptsAnyHostName, tls }: ClientSecurity) {
  if (tls === undefined) return (): Socket => connect({ host, port })
  const [node, { loadTls }] = yield* Effect.promise(() =>
    Promise.all([import("node:tls"), import("../security/keyStores.ts")])
  )
  const material = yield* Effect.fromResult(
    Result.mapError(loadTls(tls), (message) => new PeerError({ reason: "Tls", message }))
  )
  const checkServerIdentity = acceptsAnyHostName ? () => undefined : node.checkServerIdentity
  return (): Socket =>
    node.connect({ ...material, host, port, servername: isIP(host) ? "" : host, checkServerIdentity })
})

const errorOf = (address: string, error: Error): PeerError => {
  // A host with several addresses fails once for each.
  if (error instanceof AggregateError) return errorOf(address, error.errors[0] as Error)
  const { code, message, reason, syscall }: NodeJS.ErrnoException & { reason?: string } = error
  if (code === "ECONNRESET" || code === "EPIPE") return closedBy(address)
  // An alert that meets a write comes as EPROTO, with OpenSSL's reason deep in the message.
  return syscall === undefined || code === "EPROTO"
    ? new PeerError({
      reason: "Tls",
      message: `TLS with ${address} failed: ${reason ?? /SSL routines:[^:]*:([^:]+)/.exec(message)?.[1] ?? message}`
    })
    : new PeerError({ reason: "Unreachable", message: `Cannot reach a broker at ${address} (${code})` })
}

const closedBy = (address: string): PeerError =>
  new PeerError({ reason: "Closed", message: `The broker at ${address} closed the connection` })

/** A trade that fails or is interrupted closes the socket, since its answer could be taken for the next one's. */
export const openFrames = Effect.fnUntraced(function*(
  host: string,
  port: number,
  security: ClientSecurity
): Effect.fn.Return<Trade, PeerError, Scope.Scope> {
  const address = formatHostPort(host, port)
  const socket = yield* Effect.acquireRelease(
    Effect.sync(yield* dialer(host, port, security)),
    (opened) => Effect.sync(() => opened.destroy())
  )
  // The stream keeps an error until it is next read.
  socket.setNoDelay().setKeepAlive(true).on("error", () => {})
  const chunks: AsyncIterator<Buffer, undefined> = socket[Symbol.asyncIterator]()
  const nextChunk = Effect.tryPromise({
    try: async () => (await chunks.next()).value,
    catch: (error) => errorOf(address, error as Error)
  })

  return Effect.fnUntraced(
    function*(content: Uint8Array) {
      socket.write(Buffer.concat(framedAs([content])))
      const parts: Array<Buffer> = []
      let [receivedBytes, frameBytes] = [0, Infinity]
      while (receivedBytes < frameBytes) {
        const chunk = (yield* nextChunk) ?? (yield* closedBy(address))
        parts.push(chunk)
        receivedBytes += chunk.length
        if (frameBytes < Infinity || receivedBytes < PREFIX_BYTES) continue
        frameBytes = PREFIX_BYTES + Buffer.concat(parts, PREFIX_BYTES).readUInt32BE()
        if (frameBytes > RESPONSE_BYTES_MAX) {
          return yield* new PeerError({ reason: "NotKafka", message: `${address} is not a Kafka port, or needs TLS` })
        }
      }
      return Buffer.concat(parts).subarray(PREFIX_BYTES, frameBytes)
    },
    Effect.timeoutOrElse({
      duration: `${ANSWER_WAIT_SECONDS} seconds`,
      orElse: () =>
        new PeerError({
          reason: "Unreachable",
          message: `The broker at ${address} gave no answer in ${ANSWER_WAIT_SECONDS} seconds`
        })
    }),
    Effect.onError(() => Effect.sync(() => socket.destroy()))
  )
})

const taggedFields = structCodec({}, { version: 0, flexible: true })

export const callOver = (trade: Trade, clientId: string): Call =>
  Effect.fnUntraced(function*<A extends Api>(api: A, version: number, body: Request<A>) {
    const writer = new Writer()
    requestCodec.write(writer, { apiKey: api.key, version, correlationId: 0, clientId, body })
    const reader = new Reader(yield* trade(writer.toBytes()), Infinity)
    return yield* Effect.try({
      try: () => {
        reader.int32()
        if (version >= api.flexibleSince && api.key !== ApiVersions.key) taggedFields.read(reader)
        return api.response.codec(version).read(reader) as Answer<A>
      },
      catch: () =>
        new PeerError({ reason: "NotKafka", message: `The answer to ${api.name} is not in Kafka's protocol` })
    })
  })

// The client's half of SASL.

const refused = (message: string): PeerError => new PeerError({ reason: "Authentication", message })

const send = Effect.fnUntraced(function*(call: Call, authBytes: Uint8Array) {
  const answer = yield* call(SaslAuthenticate, 2, { authBytes })
  return answer.errorCode === ErrorCode.None ? answer : yield* refused(answer.errorMessage ?? "Authentication failed")
})

const scram = Effect.fnUntraced(function*(call: Call, mechanism: ScramMechanism, { password, user }: Login) {
  const nonce = newNonce()
  const bare = `n=${escapeName(user)},r=${nonce}`
  const first = readServerFirst((yield* send(call, Buffer.from(`n,,${bare}`))).authBytes)
  // Few iterations would make the proof cheap to crack, and many would hold this process for as long as a broker liked.
  if (!first?.nonce.startsWith(nonce) || first.iterations < ITERATIONS_MIN || first.iterations > ITERATIONS_MAX) {
    return yield* refused("The broker's SCRAM challenge is not acceptable")
  }
  const salting = { ...first, mechanism }
  const salted = yield* saltPassword(password, salting)
  const withoutProof = `c=${btoa("n,,")},r=${first.nonce}`
  const transcript = `${bare},${first.text},${withoutProof}`
  const proof = Buffer.from(proofOf(mechanism, salted, transcript)).toString("base64")
  const answer = yield* send(call, Buffer.from(`${withoutProof},p=${proof}`))
  const signature = readServerFinal(answer.authBytes)
  if (signature && areEqual(signature, sign(mechanism, credentialOf(salting, salted).serverKey, transcript))) {
    return answer
  }
  return yield* refused("The broker could not prove that it knows this user")
})

/** Yields the session's lifetime, which is 0 if it has no end. */
export const logIn = Effect.fnUntraced(function*(call: Call, login: Login): Effect.fn.Return<number, PeerError> {
  const { mechanism } = login
  const { errorCode, mechanisms } = yield* call(SaslHandshake, 1, { mechanism })
  if (errorCode !== ErrorCode.None) {
    return yield* refused(
      errorCode === ErrorCode.UnsupportedSaslMechanism
        ? `The listener does not take ${mechanism}: set sasl.mechanism to one of ${mechanisms.join(", ")}`
        : "The listener has no SASL: correct security.protocol"
    )
  }
  const last = mechanism === "PLAIN" ? yield* send(call, writePlain(login)) : yield* scram(call, mechanism, login)
  return last.sessionLifetimeMs
})

/** The rest of a session's lifetime is for a request to reach the broker. */
const LIFETIME_SHARE = 0.8

export interface Destination {
  readonly host: string
  readonly port: number
  readonly clientId: string
  readonly security: ClientSecurity
}

/** It logs in before its first call, and again as its session nears the end. After a failure, open another. */
export const connectToBroker = Effect.fnUntraced(function*(
  { clientId, host, port, security }: Destination
): Effect.fn.Return<Call, PeerError, Scope.Scope> {
  const clock = yield* Clock.Clock
  const turn = yield* Semaphore.make(1)
  const call = callOver(yield* openFrames(host, port, security), clientId)
  let renewAtMs = -Infinity

  const stayLoggedIn = Effect.gen(function*() {
    const nowMs = monotonicMs(clock)
    if (security.login === undefined || nowMs < renewAtMs) return
    renewAtMs = nowMs + LIFETIME_SHARE * ((yield* logIn(call, security.login)) || Infinity)
  })
  return (api, version, body) => turn.withPermit(Effect.andThen(stayLoggedIn, call(api, version, body)))
})
