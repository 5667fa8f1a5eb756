/** The members of groups. Each step starts from the group's committed offset, so that every one of those is checked. */
import * as Effect from "effect/Effect"
import { OffsetCommit } from "../../../src/schema/messages/groups.ts"
import { Link } from "../world/Link.ts"
import { someRecords } from "./batches.ts"
import { fetchPosition, prepareAdvance } from "./offsets.ts"
import { read } from "./reading.ts"
import { stall, withSuccessors } from "./Transactor.ts"

/** Yields nothing if there is nothing to do. */
const poll = Effect.fnUntraced(function*(link, membership) {
  const { dice } = link.world
  const member = yield* membership
  if (member.partitions.length === 0) return undefined
  const partition = dice.pick(member.partitions)
  const from = yield* fetchPosition(link, member.groupId, partition)
  const { records, upTo } = yield* read(link, partition, from, { bytesMax: dice.pick([1500, 5000]) })
  yield* stall(link.world)
  return upTo === from ? undefined : { member, partition, records, upTo }
})

/** Consumes, transforms and produces, with its offsets in the transaction. */
export const transformer = (world, transactionalId, group, join) =>
  withSuccessors(world, transactionalId, (transactor) => {
    const { dice, topics } = world
    const link = new Link(world, `${transactor.name}-consumer`)
    const membership = join(link, group)
    return Effect.flatMap(
      poll(link, membership),
      (polled) =>
        polled === undefined ? Effect.succeed(true) : transactor.transact(Effect.gen(function*() {
          const outputs = polled.records.map(([, id]) => ({ source: { group, id } }))
          if (outputs.length > 0) yield* transactor.write(dice.pick(topics.get("output")), outputs)
          if (dice.chance(0.3)) yield* transactor.write(topics.get("table")[0], someRecords(world))
          yield* transactor.advance(polled.member, polled.partition, polled.upTo)
          if (dice.chance(0.2)) yield* Effect.sleep(dice.between(1, 200))
          return dice.chance(0.85)
        }))
    )
  })

/** Watches a group's offsets from outside, and so also asks while a transaction is open or ending. */
export const offsetWatcher = (world, name, group) => {
  const link = new Link(world, name)
  return Effect.as(
    Effect.forEach(world.topics.get("input"), (partition) => fetchPosition(link, group, partition), { concurrency: 3 }),
    true
  )
}

/** Commits its offsets outside any transaction. */
export const plainConsumer = (world, name, group, join) => {
  const link = new Link(world, name)
  const membership = join(link, group)
  // A broker stores whatever a member commits, in the order of arrival, so it is the member that must not go back.
  const commits = new Link(world, `${name}-commits`)
  const highest = new Map()
  return Effect.gen(function*() {
    const polled = yield* poll(link, membership)
    if (polled === undefined) return true
    const { member, partition, upTo } = polled
    highest.set(partition, Math.max(upTo, highest.get(partition) ?? 0))
    const { id, request } = prepareAdvance(world, member, partition, highest.get(partition))
    yield* commits.quiet
    yield* commits.ask(OffsetCommit, request, 9)
    world.note({ type: "Advanced", id })
    return true
  })
}
