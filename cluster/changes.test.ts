/** What is changed at one broker reaches the others, and is in force there. */
import * as Effect from "effect/Effect"
import { beforeAll, expect, it, vi } from "vitest"
import { brokerName } from "../src/schema/credentials.ts"
import { ConfigOperation, DescribeConfigs, IncrementalAlterConfigs } from "../src/schema/messages/cluster.ts"
import { Produce } from "../src/schema/messages/records.ts"
import { AlterClientQuotas, AlterUserScramCredentials, DeleteAcls } from "../src/schema/messages/security.ts"
import { CreatePartitions, CreateTopics, DeleteTopics, Metadata } from "../src/schema/messages/topics.ts"
import { STANDARD_AUTHORIZER } from "../src/schema/settings/brokerTable.ts"
import { ErrorCode } from "../src/schema/wire/ErrorCode.ts"
import { produceRequest, resultOf } from "../test/apis/requests.ts"
import { batchOf } from "../test/log/support.ts"
import { WireTopic } from "../test/log/WireTopic.ts"
import { acl, createAcls, EVERY_ACL, quota } from "../test/security/access/support.ts"
import { plainLogin, upsertion } from "../test/security/authentication/support.ts"
import { WireClient } from "../test/support/WireClient.ts"
import { startBrokers } from "./support/brokers.ts"

const [TOPIC, BROKER] = [2, 4]

let nodes
let admins

const logIn = async (index: number, user: string, password = "secret") => {
  const client = await WireClient.open(nodes[index].port)
  return Object.assign(client, { login: (await Effect.runPromise(plainLogin(client, user, password))).errorCode })
}

/** Runs `use` on a new connection to each broker. */
const as = (user: string, password: string, use) => async (_, index: number) => {
  const client = await logIn(index, user, password)
  return Promise.resolve(use(client, index)).finally(() => client.close())
}
const loginAs = (user: string, password: string) => as(user, password, ({ login }) => login)

const expectOfEach = (ask, expected) =>
  vi.waitFor(async () => expect(await Promise.all(admins.map(ask))).toEqual(expected), { timeout: 10_000 })
const expectOfAll = (ask, expected) => expectOfEach(ask, admins.map(() => expected))

const describeTopic = async (client, name: string) =>
  (await client.send(Metadata, { topics: [{ name }], allowAutoTopicCreation: false })).topics[0]

/** Writes to the partition that this broker leads. */
const writing = (name: string, bytes: number) => async (client, at: number) => {
  const index = (await describeTopic(client, name)).partitions.findIndex(({ leaderId }) => leaderId === nodes[at].id)
  return client.send(Produce, produceRequest({ name }, batchOf(["x".repeat(bytes)]), { index }), 12)
}
const codeOfWriting = (name: string, bytes: number) => async (client, at: number) =>
  resultOf(await writing(name, bytes)(client, at)).errorCode

const set = async (client, resourceType: number, resourceName: string, name: string, value: number) => {
  const configs = [{ name, configOperation: ConfigOperation.Set, value: `${value}` }]
  const { responses } = await client.send(IncrementalAlterConfigs, {
    resources: [{ resourceType, resourceName, configs }]
  })
  expect(responses[0]).toMatchObject({ errorCode: 0 })
}

beforeAll(async () => {
  ;({ nodes } = await startBrokers({
    overrides: {
      "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
      "sasl.enabled.mechanisms": "PLAIN",
      "sasl.first.user": "admin:secret",
      "connection.failed.authentication.delay.ms": 0,
      "authorizer.class.name": STANDARD_AUTHORIZER,
      "super.users": "User:admin"
    }
  }))
  admins = await Promise.all(nodes.map((_, index) => logIn(index, "admin")))
})

it("every broker names the same brokers, controller and cluster", async () => {
  const { clusterId } = await admins[0].send(Metadata, { topics: [] })
  const brokers = nodes.map(({ id, port }) => expect.objectContaining({ nodeId: id, host: "127.0.0.1", port }))
  await expectOfAll(
    (admin) => admin.send(Metadata, { topics: [] }),
    expect.objectContaining({ brokers, clusterId, controllerId: 1 })
  )
})

it("a topic is created at one broker, grown at another and deleted at the third", async () => {
  const leaders = async (admin) => (await describeTopic(admin, "life")).partitions.map((each) => each.leaderId).sort()
  await new WireTopic(admins[0], "life").create({}, 3)
  await expectOfAll(leaders, [1, 2, 3])
  await admins[1].send(CreatePartitions, { topics: [{ name: "life", count: 6 }] })
  await expectOfAll(leaders, [1, 1, 2, 2, 3, 3])
  await expectOfAll(codeOfWriting("life", 1), 0)
  await admins[2].send(DeleteTopics, { topics: [{ name: "life" }] })
  await expectOfAll(async (admin) => (await describeTopic(admin, "life")).errorCode, ErrorCode.UnknownTopicOrPartition)
})

it("of three brokers that create one topic at once, one succeeds", async () => {
  const request = { topics: [{ name: "race", numPartitions: 1 }] }
  const answers = await Promise.all(admins.map((admin) => admin.send(CreateTopics, request)))
  expect(answers.map(({ topics }) => topics[0].errorCode).sort((a, b) => a - b))
    .toEqual([0, ErrorCode.TopicAlreadyExists, ErrorCode.TopicAlreadyExists])
})

it("settings that three brokers change at once are all kept", async () => {
  const names = ["retention.ms", "retention.bytes", "segment.ms"]
  await new WireTopic(admins[0], "shared").create()
  await expectOfAll(async (admin) => (await describeTopic(admin, "shared")).errorCode, 0)
  await Promise.all(admins.map((admin, index) => set(admin, TOPIC, "shared", names[index], 777_000)))
  const resources = [{ resourceType: TOPIC, resourceName: "shared", configurationKeys: names }]
  await expectOfAll(
    async (admin) => (await admin.send(DescribeConfigs, { resources })).results[0].configs.map(({ value }) => value),
    names.map(() => "777000")
  )
})

it("a setting holds for the cluster, for one broker over that, and for a topic over both", async () => {
  const [write, tooLarge] = [codeOfWriting("sized", 200_000), ErrorCode.MessageTooLarge]
  await new WireTopic(admins[0], "sized").create({}, 3)
  await expectOfAll(write, 0)
  await set(admins[0], BROKER, "", "message.max.bytes", 100_000)
  await expectOfAll(write, tooLarge)
  await set(admins[1], BROKER, "2", "message.max.bytes", 300_000)
  await expectOfEach(write, [tooLarge, 0, tooLarge])
  await nodes[1].stop()
  await nodes[1].start()
  admins[1] = await logIn(1, "admin")
  await expectOfEach(write, [tooLarge, 0, tooLarge])
  await set(admins[2], TOPIC, "sized", "max.message.bytes", 300_000)
  await expectOfAll(write, 0)
})

it("a user is added, changed and removed", async () => {
  const refused = ErrorCode.SaslAuthenticationFailed
  await admins[0].send(AlterUserScramCredentials, { upsertions: [upsertion("tess", "first")] })
  await expectOfAll(loginAs("tess", "first"), 0)
  await admins[1].send(AlterUserScramCredentials, { upsertions: [upsertion("tess", "second")] })
  await expectOfAll(loginAs("tess", "first"), refused)
  await expectOfAll(loginAs("tess", "second"), 0)
  await admins[2].send(AlterUserScramCredentials, { deletions: [{ name: "tess", mechanism: 1 }] })
  await expectOfAll(loginAs("tess", "second"), refused)
})

it("no user can be given a broker's name, or log in under one", async () => {
  for (const name of [brokerName(1), brokerName(9)]) {
    const { results } = await admins[0].send(AlterUserScramCredentials, { upsertions: [upsertion(name, "secret")] })
    expect(results[0].errorCode).toBe(ErrorCode.UnacceptableCredential)
    await expectOfAll(loginAs(name, "secret"), ErrorCode.SaslAuthenticationFailed)
  }
})

it("an ACL is granted and taken away", async () => {
  const describing = as("alice", "secret", async (client) => (await describeTopic(client, "guarded")).errorCode)
  await admins[0].send(AlterUserScramCredentials, { upsertions: [upsertion("alice", "secret")] })
  await new WireTopic(admins[0], "guarded").create()
  await expectOfAll(describing, ErrorCode.TopicAuthorizationFailed)
  await createAcls(admins[1], [acl("alice", "Allow Describe Topic guarded")])
  await expectOfAll(describing, 0)
  await admins[2].send(DeleteAcls, { filters: [EVERY_ACL] })
  await expectOfAll(describing, ErrorCode.TopicAuthorizationFailed)
})

it("a quota is set and removed", async () => {
  const alter = (admin, rate) =>
    admin.send(AlterClientQuotas, { entries: [quota({ user: "admin" }, { producer_byte_rate: rate })] })
  const isThrottled = as("admin", "secret", async (...to) => (await writing("held", 50_000)(...to)).throttleTimeMs > 0)
  await new WireTopic(admins[0], "held").create({}, 3)
  await expectOfAll(isThrottled, false)
  await alter(admins[0], 1000)
  await expectOfAll(isThrottled, true)
  await alter(admins[1], null)
  await expectOfAll(isThrottled, false)
})
