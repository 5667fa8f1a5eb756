/** Clients that keep to the protocols, over a network that loses answers. Each `step` sends at most one request. */
import { assert } from "@effect/vitest"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { bytesOf, textOf } from "./Rig.ts"

const { CoordinatorNotAvailable, FencedInstanceId, MemberIdRequired, None, UnknownMemberId } = ErrorCode

export const CLASSIC_PARTITIONS = [0, 1, 2, 3, 4, 5]

export class ClassicClient {
  memberId = ""
  generationId = -1
  phase = "join"
  owned = []
  connection = {}

  constructor(sim, groupId, instanceId) {
    Object.assign(this, {
      sim,
      groupId,
      instanceId,
      version: instanceId ? sim.random.pick([5, 9]) : sim.random.pick([3, 9])
    })
    const names = sim.random.pick([["range"], ["sticky", "range"], ["range", "sticky"]])
    this.protocols = names.map((name) => ({ name, metadata: bytesOf(name) }))
  }

  get identity() {
    const { connection, generationId, groupId, instanceId, memberId } = this
    return { connection, generationId, groupId, instanceId, memberId }
  }

  #fail(errorCode) {
    this.phase = "join"
    this.owned = []
    if (errorCode === UnknownMemberId) this.memberId = ""
    if (errorCode === FencedInstanceId) this.isFenced = true
  }

  #joined(answer) {
    if (answer.errorCode === MemberIdRequired) this.memberId = answer.memberId
    if (answer.errorCode !== None) return this.#fail(answer.errorCode)
    Object.assign(this, { memberId: answer.memberId, generationId: answer.generationId, phase: "sync", shares: {} })
    if (answer.leader !== answer.memberId || answer.skipAssignment) return
    // A leader that assigns at random shows up any two assignments that share a generation.
    const dealt = answer.members.map(() => [])
    for (const partition of CLASSIC_PARTITIONS) this.sim.random.pick(dealt).push(partition)
    this.shares = Object.fromEntries(answer.members.map(({ memberId }, at) => [memberId, JSON.stringify(dealt[at])]))
  }

  #synced(answer) {
    if (answer.errorCode !== None) return this.#fail(answer.errorCode)
    this.phase = "stable"
    this.owned = JSON.parse(textOf(answer.assignment))
    this.sim.sawAssignment(this)
  }

  /** Takes in an answer that has arrived. */
  receive() {
    const answer = this.ticket?.answer
    if (answer === undefined) return
    this.ticket = undefined
    if (this.sim.losesAnswer()) this.#fail(CoordinatorNotAvailable)
    else if (this.phase === "join") this.#joined(answer)
    else this.#synced(answer)
  }

  step() {
    const { protocols, sim: { rig }, version } = this
    if (this.ticket !== undefined) return
    if (this.phase === "join") this.ticket = rig.join({ ...this.identity, protocols, version })
    else if (this.phase === "sync") this.ticket = rig.sync(this.identity, this.shares)
    else {
      const errorCode = rig.heartbeat(this.identity)
      if (errorCode !== None && errorCode !== CoordinatorNotAvailable) this.#fail(errorCode)
    }
  }

  commit() {
    if (this.owned.length === 0) return
    const isCurrent = this.generationId === this.sim.latestGeneration(this.groupId)
    const isTaken = this.sim.commit({ ...this.identity, topic: "t", partition: this.sim.random.pick(this.owned) })
    assert(isCurrent || !isTaken, "a commit was taken from a generation that has been replaced")
  }

  leave() {
    if (this.instanceId === null) this.sim.rig.leave(this.identity)
  }

  disconnect() {
    this.ticket = undefined
    this.connection = {}
    if (this.phase !== "stable") this.#fail(CoordinatorNotAvailable)
  }
}

const keysOf = (topics) => topics.flatMap(({ partitions, topicId }) => partitions.map((index) => `${topicId}:${index}`))

export class ConsumerClient {
  memberEpoch = 0
  assignment = []
  /** What it really holds. It gives up partitions a step after it is told to, and takes them at once. */
  held = []
  connection = {}

  constructor(sim, groupId, instanceId) {
    Object.assign(this, { sim, groupId, instanceId, memberId: `m${sim.random.below(2 ** 30)}` })
    this.serverAssignor = sim.random.pick([null, null, "uniform", "range"])
    this.resubscribe()
  }

  get owned() {
    return keysOf(this.held)
  }

  resubscribe() {
    const [names, pattern] = this.sim.random.pick([
      [["t"], ""],
      [["t", "u"], ""],
      [["u", "v"], ""],
      [[], "[uv]"],
      [["t"], "v"]
    ])
    Object.assign(this, { subscribedTopicNames: names, subscribedTopicRegex: pattern, sendsAll: true })
  }

  reads(name) {
    return this.subscribedTopicNames.includes(name) || RegExp(`^${this.subscribedTopicRegex}$`).test(name)
  }

  receive() {}

  step() {
    const { connection, groupId, instanceId, memberEpoch, memberId, sim } = this
    const hasNews = this.held !== this.assignment && !sim.dawdles()
    if (hasNews) this.held = this.assignment
    const { serverAssignor, subscribedTopicNames, subscribedTopicRegex } = this
    const rest = this.sendsAll
      ? {
        serverAssignor,
        subscribedTopicNames,
        subscribedTopicRegex,
        rebalanceTimeoutMs: 8000,
        topicPartitions: this.held
      }
      : { topicPartitions: hasNews ? this.held : null }
    const answer = sim.rig.beat({ connection, groupId, instanceId, memberId, memberEpoch, ...rest })
    this.sendsAll = answer.errorCode !== None || sim.losesAnswer()
    if (answer.errorCode === FencedInstanceId) this.isFenced = true
    if (answer.errorCode !== None && answer.errorCode !== CoordinatorNotAvailable) {
      Object.assign(this, { memberEpoch: 0, assignment: [], held: [] })
    }
    if (this.sendsAll) return
    assert.isAtLeast(answer.memberEpoch, memberEpoch, "a member's epoch went back")
    this.memberEpoch = answer.memberEpoch
    if (answer.assignment === null) return
    this.assignment = answer.assignment.topicPartitions
    this.held = [...this.held, ...this.assignment]
  }

  commit() {
    const { groupId, held, memberEpoch: generationId, memberId, sim } = this
    const { partitions, topicId } = sim.random.pick(held) ?? {}
    const topic = sim.rig.world.topicsById.get(topicId)?.name
    if (topic === undefined) return
    const partition = sim.random.pick(partitions)
    if (!sim.commit({ groupId, memberId, generationId, topic, partition })) return
    assert.strictEqual(sim.rig.shard.groups.get(groupId).consumer.owners.get(topicId).get(partition), memberId)
  }

  leave() {
    const { groupId, instanceId, memberId } = this
    this.sim.rig.beat({ groupId, instanceId, memberId, memberEpoch: instanceId === null ? -1 : -2 })
  }

  disconnect() {
    Object.assign(this, { connection: {}, sendsAll: true })
  }
}
