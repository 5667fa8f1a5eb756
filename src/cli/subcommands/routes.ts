/** Which broker to ask. Use these inside `patiently`, which makes them look again. */
import * as Effect from "effect/Effect"
import { FindCoordinator } from "../../schema/messages/groups/FindCoordinator.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Client } from "./Client.ts"
import { check, failWith } from "./CommandError.ts"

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
