/**
 * A member of a group on the topic `input`, in either protocol. Each is an Effect that keeps the membership up and
 * yields `{ groupId, memberId, generationId, partitions }`. It runs between transactions, as a consumer's poll does.
 */
import * as Effect from "effect/Effect"
import { ConsumerGroupHeartbeat, Heartbeat, JoinGroup, SyncGroup } from "../../../src/schema/messages/groups.ts"
import { ErrorCode } from "../../../src/schema/wire/ErrorCode.ts"

export const SESSION_MS = 500
const REBALANCE_MS = 250

export const classicMember = (link, groupId) => {
  const all = link.world.topics.get("input")
  const patiently = { timeoutMs: 2 * REBALANCE_MS }
  let [memberId, place] = ["", undefined]

  const join = Effect.gen(function*() {
    const { generationId, members } = yield* link.ask(
      JoinGroup,
      {
        groupId,
        memberId,
        sessionTimeoutMs: SESSION_MS,
        rebalanceTimeoutMs: REBALANCE_MS,
        protocolType: "simulation",
        protocols: [{ name: "turns", metadata: new Uint8Array(0) }]
      },
      7,
      patiently
    )
    // Partitions move with each generation, so that a member that has missed one is in another's way.
    const assignments = members.map((member, turn) => ({
      memberId: member.memberId,
      assignment: Uint8Array.from(
        all.map(({ index }) => index).filter((index) => (index + generationId) % members.length === turn)
      )
    }))
    const { assignment } = yield* link.ask(SyncGroup, { groupId, memberId, generationId, assignments }, 4, patiently)
    return place = { groupId, memberId, generationId, partitions: Array.from(assignment, (index) => all[index]) }
  })

  return Effect.suspend(() => place === undefined ? join : Effect.as(link.ask(Heartbeat, place, 4), place)).pipe(
    Effect.tapError(({ answer, code }) =>
      Effect.sync(() => {
        place = undefined
        if (code === ErrorCode.MemberIdRequired) memberId = answer.memberId
        if (code === ErrorCode.UnknownMemberId) memberId = ""
      })
    )
  )
}

export const consumerMember = (link, groupId) => {
  const all = link.world.topics.get("input")
  const memberId = link.world.uniqueName("member")
  let [memberEpoch, owned] = [0, []]

  return Effect.gen(function*() {
    const answer = yield* link.ask(ConsumerGroupHeartbeat, {
      groupId,
      memberId,
      memberEpoch,
      rebalanceTimeoutMs: REBALANCE_MS,
      subscribedTopicNames: ["input"],
      topicPartitions: owned.length === 0 ? [] : [{ topicId: all[0].topicId, partitions: owned }]
    }, 1)
    memberEpoch = answer.memberEpoch
    owned = answer.assignment?.topicPartitions.flatMap(({ partitions }) => partitions) ?? owned
    return { groupId, memberId, generationId: memberEpoch, partitions: owned.map((index) => all[index]) }
  }).pipe(Effect.tapError(() => Effect.sync(() => [memberEpoch, owned] = [0, []])))
}
