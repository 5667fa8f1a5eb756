/** Each client is a step, which is run over and over and yields whether it got its work done. */
import * as Effect from "effect/Effect"
import { InitProducerId } from "../../../src/schema/messages/InitProducerId.ts"
import { Produce } from "../../../src/schema/messages/Produce.ts"
import { range } from "../../log/support.ts"
import { Link } from "../world/Link.ts"
import { Identity, prepareBatch, someRecords } from "./batches.ts"
import { pickPartition } from "./topics.ts"
import { withSuccessors } from "./Transactor.ts"

const IN_FLIGHT_MAX = 5

/** It pipelines batches, and sends each again until it is acknowledged. */
export const idempotentProducer = (world, producer) => {
  const link = new Link(world, producer)
  const version = world.dice.pick([7, 13])
  const known = new Set()
  let identity
  return Effect.gen(function*() {
    identity ??= new Identity(yield* link.ask(InitProducerId, {}, 4))
    const partition = pickPartition(world)
    // A partition takes a producer that it does not know at any sequence, so the first batch must go alone.
    let batches = range(known.has(partition) ? world.dice.between(1, IN_FLIGHT_MAX) : 1)
      .map(() => prepareBatch(world, partition, someRecords(world), { producer, identity }))
    while (true) {
      const requests = batches.map(({ request }) => request)
      const answers = yield* Effect.orElseSucceed(link.pipeline(Produce, requests, version), () => undefined)
      if (answers !== undefined) batches = batches.filter(({ onAnswer }, index) => !onAnswer(answers[index]))
      if (batches.length === 0) break
      yield* Effect.sleep(30)
    }
    known.add(partition)
    return true
  })
}

/** It writes with `acks=1` and never retries. A late batch may land behind the next, so each is a producer to itself. */
export const hastyProducer = (world, name) => {
  const link = new Link(world, name, { repeats: false })
  return Effect.suspend(() => {
    const writer = { producer: world.uniqueName(`${name}.`), acks: 1 }
    const { onAnswer, request } = prepareBatch(world, world.topics.get("plain")[0], someRecords(world), writer)
    return Effect.map(link.ask(Produce, request, 9, { retries: 0 }), onAnswer)
  })
}

export const transactionalProducer = (world, transactionalId) =>
  withSuccessors(world, transactionalId, (transactor) =>
    transactor.transact(Effect.gen(function*() {
      const { dice } = world
      for (const _ of range(dice.between(1, 4))) yield* transactor.write(pickPartition(world), someRecords(world))
      if (dice.chance(0.2)) yield* Effect.sleep(dice.between(1, 400))
      if (dice.chance(0.7)) return true
      // It aborts while a batch is still on its way.
      if (dice.chance(0.5)) yield* transactor.write(pickPartition(world), someRecords(world), { isAwaited: false })
      return false
    })))
