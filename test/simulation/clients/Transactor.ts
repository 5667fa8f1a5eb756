/**
 * One instance of a transactional producer, in the older protocol or in KIP-890's.
 *
 * In the older one, a producer's transactions share an epoch, so no broker can tell a late Produce or EndTxn of one from
 * a request of the next. Before it begins another, such a client here either waits until its stray requests have landed,
 * or takes a new epoch. Strays still arrive after the end of their transaction, and the broker must refuse them. A
 * client of KIP-890's protocol takes no such care.
 */
import * as Effect from "effect/Effect"
import { Produce } from "../../../src/schema/messages/records.ts"
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  EndTxn,
  InitProducerId,
  TxnOffsetCommit
} from "../../../src/schema/messages/transactions.ts"
import { Link } from "../world/Link.ts"
import { deliver, Identity, prepareBatch } from "./batches.ts"
import { prepareAdvance } from "./offsets.ts"

export const TRANSACTION_TIMEOUT_MS = 1000

const VERSIONS = [
  { isOlder: true, produce: 7, init: 4, add: 0, offsets: 3, end: 1 },
  { isOlder: true, produce: 11, init: 5, add: 3, offsets: 4, end: 4 },
  { isOlder: false, produce: 12, init: 5, offsets: 5, end: 5 },
  { isOlder: false, produce: 13, init: 5, offsets: 6, end: 5 }
]

export class Transactor {
  /** It has been refused a new epoch, and can do no more. */
  isFenced = false
  #identity
  /** After a failure in the older protocol, it does not know which sequences the broker has. */
  #needsEpoch = false
  #transaction
  #added = new Set()

  constructor(world, transactionalId) {
    Object.assign(this, { world, transactionalId, name: world.uniqueName(`${transactionalId}.`) })
    this.link = new Link(world, this.name)
    this.versions = world.dice.pick(VERSIONS)
  }

  /** Sends a request about its transaction. */
  #ask(api, body, version, options) {
    const { transactionalId } = this
    return this.link.ask(api, { transactionalId, ...this.#identity?.fields, ...body }, version, options)
  }

  /** Takes the transactional id, or later a new epoch. */
  get init() {
    const body = { transactionTimeoutMs: TRANSACTION_TIMEOUT_MS }
    return Effect.suspend(() => {
      this.link.hasLostTrack = this.#needsEpoch = false
      return this.#ask(InitProducerId, body, this.versions.init, { retries: Infinity })
    }).pipe(
      Effect.map((answer) => this.#identity = new Identity(answer)),
      Effect.tapError(() => Effect.sync(() => this.isFenced = true))
    )
  }

  /** Yields a function that makes the partition's next batch. */
  #enlist(partition) {
    return Effect.gen({ self: this }, function*() {
      const { name: producer, transactionalId, versions, world } = this
      if (versions.isOlder && !this.#added.has(partition)) {
        const topics = [{ name: partition.topic, partitions: [partition.index] }]
        yield* this.#ask(AddPartitionsToTxn, { topics }, versions.add)
        this.#added.add(partition)
      }
      const writer = { producer, transactionalId, transaction: this.#transaction, identity: this.#identity }
      return (records) => prepareBatch(world, partition, records, writer)
    })
  }

  /** Writes a batch for each list of records. */
  write(partition, ...lists) {
    return Effect.gen({ self: this }, function*() {
      const { link, versions, world } = this
      const prepare = yield* this.#enlist(partition)
      const send = (some) => deliver(link, some.map(prepare), versions.produce, world.dice.pick([0, 12, 12]))
      // KIP-890 has a transaction begin at sequence 0. Without that, nothing must be able to overtake the first batch.
      if (versions.isOlder && !this.#identity.knownTo.has(partition)) yield* send(lists.splice(0, 1))
      this.#identity.knownTo.add(partition)
      if (lists.length > 0) yield* send(lists)
    })
  }

  /** Leaves a batch on its way, to race the abort that must follow. */
  writeAndForget(partition, records) {
    return Effect.flatMap(this.#enlist(partition), (prepare) => {
      this.#needsEpoch = this.versions.isOlder
      return Effect.ignore(this.link.pipeline(Produce, [prepare(records).request], this.versions.produce, 1))
    })
  }

  /** `member` has the group's id and the member's place in it. */
  advance(member, partition, offset) {
    return Effect.gen({ self: this }, function*() {
      const { versions, world } = this
      if (versions.isOlder) yield* this.#ask(AddOffsetsToTxn, { groupId: member.groupId }, versions.add)
      const { request } = prepareAdvance(world, member, partition, offset, this.#transaction)
      yield* this.#ask(TxnOffsetCommit, request, versions.offsets)
    })
  }

  #end(committed) {
    return Effect.gen({ self: this }, function*() {
      const { name: producer, versions, world } = this
      const transaction = this.#transaction
      if (committed) world.note({ type: "Commit", transaction, producer })
      const answer = yield* this.#ask(EndTxn, { committed }, versions.end, { retries: world.dice.pick([0, 12, 12]) })
      world.note({ type: committed ? "Committed" : "Aborted", transaction })
      if (!versions.isOlder) this.#identity = new Identity(answer)
      return committed
    })
  }

  /** `work` yields whether to commit, and this yields whether it did. It fails only once the instance is fenced. */
  transact(work) {
    return Effect.gen({ self: this }, function*() {
      const { link, versions: { isOlder }, world } = this
      this.#transaction = world.uniqueName("T")
      this.#added.clear()
      const hasCommitted = yield* work.pipe(
        Effect.tap(() => stall(world)),
        Effect.flatMap((commits) => this.#end(commits)),
        Effect.catch(() => {
          this.#needsEpoch = isOlder
          return this.#end(false)
        }),
        Effect.orElseSucceed(() => {
          this.#needsEpoch = true
          return false
        })
      )
      const waits = isOlder && world.dice.chance(0.8)
      if (waits) yield* link.quiet
      if (this.#needsEpoch || (isOlder && (!waits || link.hasLostTrack))) yield* this.init
      return hasCommitted
    })
  }
}

/** Now and then a client stops, for long enough to lose its transaction or its place in its group. */
export const stall = ({ dice, weather }) =>
  dice.chance(weather.stall) ? Effect.sleep(dice.between(200, 1.5 * TRANSACTION_TIMEOUT_MS)) : Effect.void

/**
 * Yields a step that runs `step` on the current instance of a transactional id. Now and then a successor takes the id
 * in the midst of a step, and its predecessor carries on as a zombie. `prepare` makes each instance's step.
 */
export const withSuccessors = (world, transactionalId, prepare) => {
  let current
  const succeed = Effect.gen(function*() {
    const transactor = new Transactor(world, transactionalId)
    yield* transactor.init
    if (current !== undefined) world.note({ type: "Fenced", producer: current.transactor.name })
    current = { transactor, step: prepare(transactor) }
  })
  return Effect.gen(function*() {
    if (current === undefined || current.transactor.isFenced) yield* succeed
    const { step, transactor } = current
    if (!world.isStormy || !world.dice.chance(0.05)) return yield* step
    const haunt = Effect.suspend(() => transactor.isFenced || !world.isStormy ? Effect.void : Effect.ignore(step))
    world.inBackground(Effect.replicateEffect(haunt, world.dice.between(1, 3)))
    yield* Effect.sleep(world.dice.between(1, 40))
    yield* Effect.eventually(succeed)
    return false
  })
}
