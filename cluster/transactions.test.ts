/** The exchanges that Kafka and one broker answer alike, played to three brokers that must log in to each other. */
import * as Effect from "effect/Effect"
import { beforeAll, expect, it } from "vitest"
import { STANDARD_AUTHORIZER } from "../src/schema/settings/brokerTable.ts"
import { WireTopic } from "../test/log/WireTopic.ts"
import { plainLogin } from "../test/security/authentication/support.ts"
import { WireClient } from "../test/support/WireClient.ts"
import { scenarios } from "../test/transactions/scenarios.ts"
import { WireProducer } from "../test/transactions/WireProducer.ts"
import { anyOfThem, startBrokers } from "./support/brokers.ts"

const overrides = {
  "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
  "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
  "sasl.first.user": "admin:secret",
  "authorizer.class.name": STANDARD_AUTHORIZER,
  "super.users": "User:admin",
  "group.initial.rebalance.delay.ms": 0,
  "offsets.topic.num.partitions": 3,
  "transaction.state.log.num.partitions": 3
}

let brokers
let clients

beforeAll(async () => {
  brokers = await startBrokers({ overrides })
  clients = await Promise.all(brokers.nodes.map(({ port }) => WireClient.open(port)))
  for (const client of clients) await Effect.runPromise(plainLogin(client, "admin", "secret"))
})

scenarios.forEach(({ name, play, protocol }, index) =>
  it(`a cluster ${name}`, async () => {
    const [anyBroker, id] = [anyOfThem(clients), `scenario-${index}`]
    await new WireTopic(anyBroker, id).create({}, 2)
    for (const client of clients) {
      while ((await new WireProducer(client, protocol, id, id).fetch()).errorCode === 3) continue
    }
    const producer = new WireProducer(anyBroker, protocol, id, id)
    await producer.init()
    await play(producer)
  })
)

it("brokers had no trouble reaching each other", () => {
  expect(brokers.output()).not.toMatch(/Cannot send|ERROR|FATAL/)
})
