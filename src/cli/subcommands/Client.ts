/**
 * A Kafka client as small as the subcommands allow. It reaches a cluster's brokers where they are advertised, and a
 * broker that is alone at the bootstrap address, which may be all that a tunnel or a container lets through.
 * `leadersOf` and `coordinatorOf` say which broker to ask: use them inside `patiently`, which makes them look again.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as ScopedCache from "effect/ScopedCache"
import {
  type Answer,
  connectToBroker,
  type Destination,
  type PeerError,
  type Request
} from "../../client/connectToBroker.ts"
import { FindCoordinator } from "../../schema/messages/groups.ts"
import { Fetch } from "../../schema/messages/records.ts"
import { Metadata } from "../../schema/messages/topics.ts"
import { quoted } from "../../schema/settings/Setting.ts"
import type { Api } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { check, type CommandError, failWith } from "./Subcommand.ts"

export type { Answer }

const CONNECTIONS_MAX = 1000
const PAUSE_MS = 250
const PATIENCE_MS = 30_000

const CURES: Readonly<Record<PeerError["reason"], string>> = {
  Unreachable: "Start one, or name another with --bootstrap",
  Closed: "If it needs TLS or SASL, check --command-config",
  NotKafka: "Check --bootstrap and --command-config",
  Tls: "Check --command-config",
  Authentication: "Check --command-config"
}

type Address = Pick<Destination, "host" | "port">
type Call = <A extends Api>(api: A, version: number, body: Request<A>) => Effect.Effect<Answer<A>, CommandError>

export class Client extends Context.Service<Client, {
  /** To any broker. */
  readonly call: Call
  readonly at: (nodeId: number) => Call
  /** Notes where a broker is. Metadata does so for all that it names. */
  readonly meet: (broker: Address & { readonly nodeId: number }) => void
  readonly metadata: (request: Request<typeof Metadata>) => Effect.Effect<Answer<typeof Metadata>, CommandError>
  /** Whether any Metadata has named more than one broker. */
  readonly isCluster: () => boolean
  /** By topic and then partition, as Metadata last named them. */
  readonly leaders: ReadonlyMap<string, ReadonlyArray<number>>
  /** Forgets the leaders, and turns to a broker at random, since the last may be gone or cut off. */
  readonly doubt: Effect.Effect<void>
}>()("effect-broker/cli/Client") {}

export const call = <A extends Api>(
  api: A,
  version: number,
  body: Request<A>
): Effect.Effect<Answer<A>, CommandError, Client> => Client.use((client) => client.call(api, version, body))

/** Tries again while brokers hand work over. Each attempt must look up whom to ask. */
export const patiently = <A, R>(
  attempt: Effect.Effect<A, CommandError, R>
): Effect.Effect<A, CommandError, R | Client> =>
  Effect.retry(Effect.tapError(attempt, () => Client.use(({ doubt }) => doubt)), {
    while: ({ mayPass }) => mayPass === true,
    schedule: Schedule.spaced(PAUSE_MS).pipe(Schedule.upTo({ duration: PATIENCE_MS }))
  })

export const openClient = Effect.fnUntraced(function*(
  { security, ...bootstrap }: Omit<Destination, "clientId">
): Effect.fn.Return<Client["Service"], never, Scope.Scope> {
  const connections = yield* ScopedCache.make({
    capacity: CONNECTIONS_MAX,
    lookup: ({ host, port }: Address & { readonly isForFetch: boolean }) =>
      connectToBroker({ host, port, security, clientId: "effect-broker-cli" })
  })
  const addresses = new Map<number, Address>()
  const leaders = new Map<string, ReadonlyArray<number>>()
  let isCluster = false
  /** Which broker is asked when any will do, from 0 up to 1. */
  let choice = 0

  const explain = ({ message, reason }: PeerError) =>
    isCluster && (reason === "Unreachable" || reason === "Closed")
      ? failWith(`${message}. Check that it runs, and its advertised.listeners`, true)
      : failWith(`${message}. ${CURES[reason]}`)

  const callTo = (find: () => Address | undefined): Call => (api, version, body) =>
    Effect.suspend(() => {
      const address = find()
      if (address === undefined) return failWith("No broker serves this just now", true)
      // A connection carries one request at a time, and a Fetch may wait for seconds.
      const key = { ...address, isForFetch: api.key === Fetch.key }
      return Effect.flatMap(ScopedCache.get(connections, key), (send) => send(api, version, body)).pipe(
        Effect.onError(() => ScopedCache.invalidate(connections, key)),
        Effect.catch(explain)
      )
    })
  const callAny = callTo(() => [bootstrap, ...addresses.values()][Math.floor(choice * (addresses.size + 1))])

  const meet: Client["Service"]["meet"] = ({ host, nodeId, port }) =>
    void addresses.set(nodeId, isCluster ? { host, port } : bootstrap)

  const metadata: Client["Service"]["metadata"] = Effect.fnUntraced(function*(request) {
    const answer = yield* callAny(Metadata, 9, request)
    isCluster ||= answer.brokers.length > 1
    answer.brokers.forEach(meet)
    for (const { name, partitions } of answer.topics) {
      const inOrder = partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex)
      leaders.set(name ?? "", inOrder.map(({ leaderId }) => leaderId))
    }
    return answer
  })

  return {
    call: callAny,
    at: (nodeId) => callTo(() => addresses.get(nodeId)),
    meet,
    metadata,
    isCluster: () => isCluster,
    leaders,
    doubt: Effect.map(Random.next, (next) => {
      leaders.clear()
      choice = next
    })
  }
})

export const describeTopic = Effect.fnUntraced(function*(name: string, mayCreate: boolean) {
  const { topics: [topic] } = yield* (yield* Client).metadata({ topics: [{ name }], allowAutoTopicCreation: mayCreate })
  if (topic.errorCode === ErrorCode.UnknownTopicOrPartition) {
    yield* failWith(`There is no topic ${name}. Create it with: effect-broker topics create ${name}`)
  }
  yield* check(`use the topic ${name}`, topic)
  return topic
})

/** Node ids by partition, with -1 where there is none. */
export const leadersOf = Effect.fnUntraced(function*(name: string) {
  const { leaders } = yield* Client
  if (!leaders.has(name)) yield* describeTopic(name, false)
  return leaders.get(name) ?? []
})

export const byLeader = <A>(items: Iterable<A>, leaderOf: (item: A) => number | undefined): Map<number, Array<A>> => {
  const shares = new Map<number, Array<A>>()
  for (const item of items) {
    const leader = leaderOf(item) ?? -1
    if (!shares.has(leader)) shares.set(leader, [])
    shares.get(leader)!.push(item)
  }
  return shares
}

/** Yields the way to call the group's coordinator. Some Metadata must have been asked for before. */
export const coordinatorOf = Effect.fnUntraced(function*(groupId: string) {
  const client = yield* Client
  if (!client.isCluster()) return client.call
  const found = yield* client.call(FindCoordinator, 3, { key: groupId })
  yield* check(`find the coordinator of ${quoted(groupId)}`, found)
  client.meet(found)
  return client.at(found.nodeId)
})
