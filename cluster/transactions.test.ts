/** The exchanges that Kafka and one broker answer alike, played to three brokers that must log in to each other. */
import * as Effect from "effect/Effect"
import { afterAll, beforeAll, expect, inject, it } from "vitest"
import { isNotYet } from "../interop/support/patient.ts"
import { STANDARD_AUTHORIZER } from "../src/schema/settings/accessTable.ts"
import { plainLogin } from "../test/authentication/support.ts"
import { WireTopic } from "../test/log/WireTopic.ts"
import { startProgram } from "../test/support/program.ts"
import { WireClient } from "../test/support/WireClient.ts"
import { scenarios } from "../test/transactions/scenarios.ts"
import { WireProducer } from "../test/transactions/WireProducer.ts"
import { createDatabase, databaseUrl } from "./support/servers.ts"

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

let brokers = []
let clients = []

/** Asks one broker after another, until one is the leader or coordinator. Each lists only its own transactions. */
const anyBroker = {
  async send(api, ...request) {
    if (api.name === "ListTransactions") {
      const answers = await Promise.all(clients.map((client) => client.send(api, ...request)))
      return { ...answers[0], transactions: answers.flatMap(({ transactions }) => transactions) }
    }
    for (let turn = 0;; turn++) {
      const answer = await clients[turn % clients.length].send(api, ...request)
      if (!isNotYet(answer)) return answer
    }
  }
}

beforeAll(async () => {
  const { postgres } = inject("ports")
  const args = ["--storage", databaseUrl(postgres, await createDatabase(postgres))]
  brokers = await Promise.all([1, 2, 3].map((id) => startProgram({ args, overrides: { ...overrides, "node.id": id } })))
  clients = await Promise.all(brokers.map(({ port }) => WireClient.open(port)))
  for (const client of clients) await Effect.runPromise(plainLogin(client, "admin", "secret"))
})

afterAll(() => Promise.all(brokers.map((broker) => broker.close())))

scenarios.forEach(({ name, play, protocol }, index) =>
  it(`a cluster ${name}`, async () => {
    const id = `scenario-${index}`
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
  expect(brokers.map((broker) => broker.output()).join("")).not.toMatch(/Cannot send|ERROR|FATAL/)
})
