/** The simulation's topics. A partition is `{ name, topic, topicId, index, compacts }`. */
import * as Effect from "effect/Effect"
import { CreateTopics, Metadata } from "../../../src/schema/messages/topics.ts"
import { range } from "../../log/support.ts"
import { Link } from "../world/Link.ts"

const TOPICS = [
  { name: "plain", count: 1 },
  { name: "table", count: 1, compacts: true },
  { name: "recent", count: 1, expires: true },
  { name: "input", count: 3 },
  { name: "output", count: 2 }
]

export const createTopics = Effect.fnUntraced(function*(world) {
  const link = new Link(world, "admin")
  const topics = TOPICS.map(({ compacts, count, expires, name }) => ({
    name,
    numPartitions: count,
    configs: [
      { name: "cleanup.policy", value: compacts ? "compact" : "delete" },
      { name: "retention.ms", value: expires ? "700" : "-1" }
    ]
  }))
  // A retry is told that they exist, so it is Metadata that says when they do.
  const described = yield* Effect.ignore(link.ask(CreateTopics, { topics }, 7)).pipe(
    Effect.andThen(
      link.ask(Metadata, { topics: TOPICS.map(({ name }) => ({ name })), allowAutoTopicCreation: false }, 12)
    ),
    Effect.eventually
  )
  for (const { compacts = false, count, expires = false, name: topic } of TOPICS) {
    const { topicId } = described.topics.find(({ name }) => name === topic)
    const partitions = range(count).map((index) => ({ name: `${topic}-${index}`, topic, topicId, index, compacts }))
    world.topics.set(topic, partitions)
    for (const { name } of partitions) world.note({ type: "Policy", partition: name, compacts, expires })
  }
})

export const allPartitions = (world) => [...world.topics.values()].flat()

/** Any but those of `output`, which only the transforming group writes. */
export const pickPartition = (world) =>
  world.dice.pick(world.topics.get(world.dice.pick(["plain", "table", "table", "recent", "input"])))
