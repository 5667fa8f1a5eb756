/**
 * One connection to a broker, as its client, for the command line and for other brokers. From the bottom up: a socket
 * that trades frames, Kafka's requests over that, and a login by SASL over those. It carries one request at a time.
 */
import * as NodeSocket from "@effect/platform-node/NodeSocket"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Socket from "effect/socket/Socket"
import * as Net from "node:net"
import * as Tls from "node:tls"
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
import { byteLengthOf } from "../schema/Slice.ts"
import type { Api } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Decoded, type Encodable, structCodec } from "../schema/wire/Field.ts"
import { Writer } from "../schema/wire/Writer.ts"
import { loadTls } from "../security/keyStores.ts"
import { areEqual, credentialOf, newNonce, proofOf, saltPassword, sign } from "../security/scram.ts"

const ANSWER_WAIT_SECONDS = 30
/** Text read as a length, as from an HTTP port, is larger than this. So is an alert of TLS. */
const RESPONSE_BYTES_MAX = 320 * 2 ** 20
/** The rest of a session's lifetime is for a request to reach the broker. */
const LIFETIME_SHARE = 0.8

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

export interface Destination {
  readonly host: string
  readonly port: number
  readonly clientId: string
  readonly security: ClientSecurity
}

/** Sends the content of one frame, and yields that of the next to arrive. */
type Trade = (content: Uint8Array) => Effect.Effect<Uint8Array, PeerError>

const closedBy = (address: string): PeerError =>
  new PeerError({ reason: "Closed", message: `The broker at ${address} closed the connection` })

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

/** NodeSocket's own dialers would linger over bytes that a frozen broker never takes, and lose `noDelay` under TLS. */
const dial = Effect.fnUntraced(function*({ host, port, security: { acceptsAnyHostName, tls } }: Destination) {
  if (tls === undefined) return Net.connect({ host, port })
  const material = yield* Effect.mapError(
    Effect.fromResult(loadTls(tls)),
    (message) => new PeerError({ reason: "Tls", message })
  )
  const checkServerIdentity = acceptsAnyHostName ? () => undefined : Tls.checkServerIdentity
  return Tls.connect({ ...material, host, port, servername: Net.isIP(host) ? "" : host, checkServerIdentity })
})

/** A trade that fails or is interrupted closes the socket, since its answer could be taken for the next one's. */
const openFrames = Effect.fnUntraced(function*(to: Destination): Effect.fn.Return<Trade, PeerError, Scope.Scope> {
  const address = formatHostPort(to.host, to.port)
  const explain = ({ reason }: Socket.SocketError): PeerError =>
    reason._tag === "SocketCloseError" ? closedBy(address) : errorOf(address, reason.cause as Error)

  const stream = yield* Effect.acquireRelease(
    // An error may still come once the reader has stopped listening.
    Effect.map(dial(to), (dialed) => dialed.setNoDelay().setKeepAlive(true).on("error", () => {})),
    (dialed) => Effect.sync(() => dialed.destroy())
  )
  const socket = yield* NodeSocket.fromDuplex(Effect.succeed(stream))
  const { write } = yield* socket.writer
  const pull = Effect.mapError(yield* Effect.mapError(Socket.readerBytes(socket), explain), explain)

  const readUntil = Effect.fnUntraced(function*(bytes: number, parts: Array<Uint8Array>) {
    for (let receivedBytes = byteLengthOf(parts); receivedBytes < bytes;) {
      const chunks = yield* pull
      parts.push(...chunks)
      receivedBytes += byteLengthOf(chunks)
    }
    return Buffer.concat(parts)
  })

  return Effect.fnUntraced(
    function*(content: Uint8Array) {
      // A write to a socket that has closed would wait for ever, whereas the read fails and says why.
      yield* Effect.forkChild(write(Buffer.concat(framedAs([content]))), { startImmediately: true })
      const start = yield* readUntil(PREFIX_BYTES, [])
      const frameBytes = PREFIX_BYTES + start.readUInt32BE()
      if (frameBytes > RESPONSE_BYTES_MAX) {
        return yield* new PeerError({ reason: "NotKafka", message: `${address} is not a Kafka port, or needs TLS` })
      }
      return (yield* readUntil(frameBytes, [start])).subarray(PREFIX_BYTES, frameBytes)
    },
    Effect.timeoutOrElse({
      duration: `${ANSWER_WAIT_SECONDS} seconds`,
      orElse: () =>
        new PeerError({
          reason: "Unreachable",
          message: `The broker at ${address} gave no answer in ${ANSWER_WAIT_SECONDS} seconds`
        })
    }),
    Effect.onError(() => Effect.sync(() => stream.destroy()))
  )
})

const taggedFields = structCodec({}, { version: 0, flexible: true })

const callOver = (trade: Trade, clientId: string): Call =>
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

/** The client's half of SASL. Yields the session's lifetime, which is 0 if it has no end. */
const logIn = Effect.fnUntraced(function*(call: Call, login: Login): Effect.fn.Return<number, PeerError> {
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

/** It logs in before its first call, and again as its session nears the end. After a failure, open another. */
export const connectToBroker = Effect.fnUntraced(function*(
  to: Destination
): Effect.fn.Return<Call, PeerError, Scope.Scope> {
  const { login } = to.security
  const clock = yield* Clock.Clock
  const turn = yield* Semaphore.make(1)
  const call = callOver(yield* openFrames(to), to.clientId)
  let renewAtMs = -Infinity

  const stayLoggedIn = Effect.gen(function*() {
    const nowMs = monotonicMs(clock)
    if (login === undefined || nowMs < renewAtMs) return
    renewAtMs = nowMs + LIFETIME_SHARE * ((yield* logIn(call, login)) || Infinity)
  })
  return (api, version, body) => turn.withPermit(Effect.andThen(stayLoggedIn, call(api, version, body)))
})
