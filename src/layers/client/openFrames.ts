/** A client's socket, plain or with TLS, that trades one frame for another. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { connect, isIP, type Socket } from "node:net"
import { framedAs } from "../../core/network/frameResponses.ts"
import { PREFIX_BYTES } from "../../core/network/Inbox.ts"
import type { ClientSecurity } from "../../schema/settings/clientSecurity.ts"
import { formatHostPort } from "../../schema/settings/listeners.ts"
import { PeerError } from "./PeerError.ts"

const ANSWER_WAIT_SECONDS = 30
/** Text read as a length, as from an HTTP port, is larger than this. So is an alert of TLS. */
const RESPONSE_BYTES_MAX = 320 * 2 ** 20

export type Trade = (content: Uint8Array) => Effect.Effect<Uint8Array, PeerError>

const dialer = Effect.fnUntraced(function*(host: string, port: number, { acceptsAnyHostName, tls }: ClientSecurity) {
  if (tls === undefined) return (): Socket => connect({ host, port })
  const [node, { loadTls }] = yield* Effect.promise(() =>
    Promise.all([import("node:tls"), import("../network/certificates.ts")])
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
