/** Connections to the other brokers. Each carries one request at a time, so there are several to each, opened as needed. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomBytes } from "node:crypto"
import { type Call, connectToBroker, PeerError } from "../client/connectToBroker.ts"
import { subscribe } from "../runtime/changes.ts"
import { makeRationedLog } from "../runtime/rationedLog.ts"
import { brokerName, brokerResourceOf, ITERATIONS_MIN, storedAs } from "../schema/credentials.ts"
import type { BrokerSettings } from "../schema/settings/BrokerSettings.ts"
import type { ClientSecurity } from "../schema/settings/clientSecurity.ts"
import { peerListener } from "../schema/settings/clusterSettings.ts"
import { type Address, formatAddress, type Listener } from "../schema/settings/listeners.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { newCredential } from "../security/scram.ts"
import { Catalog } from "../services/Catalog.ts"
import { Cluster, Peers } from "../services/Cluster.ts"
import { Settings } from "../services/Settings.ts"

// How this broker proves itself to the others: by whatever their listener asks of any client.

export interface PeerLogin {
  readonly security: ClientSecurity
  /** Stores the hash of this broker's password, unless the Catalog has it. */
  readonly introduce: Effect.Effect<void>
}

export const makePeerLogin = Effect.fnUntraced(function*(
  settings: BrokerSettings,
  { sasl, tls }: Listener
): Effect.fn.Return<PeerLogin, never, Catalog> {
  const transport = { tls, acceptsAnyHostName: settings["ssl.endpoint.identification.algorithm"] === "" }
  if (sasl === undefined) return { security: transport, introduce: Effect.void }

  const catalog = yield* Catalog
  const oneAtATime = yield* Semaphore.make(1)
  const mechanism = [...sasl.lifetimesMs.keys()].find((each) => each !== "PLAIN") ?? "PLAIN"
  const login = {
    mechanism,
    user: brokerName(settings["node.id"]),
    password: randomBytes(32).toString("base64url")
  } as const
  const hashed = mechanism === "PLAIN" ? "SCRAM-SHA-256" : mechanism
  const overrides = storedAs(yield* newCredential(hashed, login.password, ITERATIONS_MIN))
  const resource = brokerResourceOf(login.user)
  const introduce = Effect.suspend(() =>
    catalog.overrides.get(resource)?.[hashed] === overrides[hashed]
      ? Effect.void
      // The login then fails and says so, and the next connection tries again.
      : Effect.ignore(catalog.commit([{ _tag: "PutOverrides", resource, overrides }]))
  )
  return { security: { ...transport, login }, introduce: oneAtATime.withPermit(introduce) }
})

/** To one broker, for one API. Each API has its own, since a request that adds a partition may be waiting for a marker. */
export const PEER_CONNECTIONS_MAX = 32

interface Connection {
  readonly call: Call
  readonly scope: Scope.Closeable
}

interface Line {
  readonly nodeId: number
  readonly address: Address
  readonly turns: Semaphore.Semaphore
  readonly idle: Array<Connection>
  /** Opens when the broker has left, or has moved to another address. */
  readonly gone: Latch.Latch
}

const unavailable = (message: string): Refusal => refusal(ErrorCode.CoordinatorNotAvailable, message)

export const connectPeers: Effect.Effect<Peers["Service"], never, Cluster | Catalog | Settings | Scope.Scope> = Effect
  .gen(function*() {
    const [cluster, { current }, lifetime, warn] = yield* Effect.all([Cluster, Settings, Scope.Scope, makeRationedLog])
    const listener = peerListener(current)!
    const { introduce, security } = yield* makePeerLogin(current, listener)
    const lines = new Map<string, Line>()

    const addressOf = (nodeId: number): Address | undefined =>
      cluster.members.find((member) => member.nodeId === nodeId)?.listeners.find(({ name }) => name === listener.name)

    const closeIdle = (line: Line): Effect.Effect<void> =>
      Effect.forEach(line.idle.splice(0), ({ scope }) => Scope.close(scope, Exit.void), { discard: true })

    const abandoned: Array<Line> = []
    yield* subscribe(cluster, () => {
      for (const [key, line] of lines) {
        const address = addressOf(line.nodeId)
        if (address !== undefined && formatAddress(address) === formatAddress(line.address)) continue
        lines.delete(key)
        abandoned.push(line)
        line.gone.openUnsafe()
      }
    })

    const over = <A>(line: Line, use: (call: Call) => Effect.Effect<A, PeerError>): Effect.Effect<A, PeerError> =>
      Effect.gen(function*() {
        const idle = line.idle.pop()
        const scope = idle?.scope ?? (yield* Scope.fork(lifetime))
        const opening = Effect.andThen(
          introduce,
          connectToBroker({ ...line.address, clientId: `broker-${cluster.nodeId}`, security })
        )
        const using = Effect.gen(function*() {
          const call = idle?.call ?? (yield* Scope.provide(opening, scope))
          const answer = yield* use(call)
          line.idle.push({ call, scope })
          return answer
        })
        // What broke one connection has most likely broken the others.
        return yield* Effect.onError(using, () => Effect.andThen(Scope.close(scope, Exit.void), closeIdle(line)))
      })

    const call: Peers["Service"]["call"] = Effect.fnUntraced(function*(nodeId, api, version, body) {
      yield* Effect.forEach(abandoned.splice(0), closeIdle, { discard: true })
      const address = addressOf(nodeId)
      if (address === undefined) {
        return yield* Effect.fail(unavailable(`Broker ${nodeId} has no listener ${listener.name} just now`))
      }
      const key = `${nodeId}/${api.key}`
      const line = lines.get(key) ??
        { nodeId, address, turns: Semaphore.makeUnsafe(PEER_CONNECTIONS_MAX), idle: [], gone: Latch.makeUnsafe() }
      lines.set(key, line)
      const left = Effect.andThen(
        line.gone.await,
        new PeerError({ reason: "Closed", message: `Broker ${nodeId} has left` })
      )
      return yield* line.turns.withPermit(over(line, (send) => send(api, version, body))).pipe(
        Effect.raceFirst(left),
        Effect.catch(({ message, reason }) =>
          Effect.andThen(
            reason === "Closed" ? Effect.void : warn(`Cannot send ${api.name} to broker ${nodeId}. ${message}`),
            Effect.fail(unavailable(message))
          )
        )
      )
    })

    return Peers.of({ call, introduce })
  })
