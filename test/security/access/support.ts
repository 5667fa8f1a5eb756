/** Users, ACLs and quotas for the tests of access. The interop suite uses these with Kafka too. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { ANY, CLUSTER, Operation, PatternType, Permission, ResourceType } from "../../../src/schema/access.ts"
import {
  AlterClientQuotas,
  CreateAcls,
  SaslAuthenticate,
  SaslHandshake
} from "../../../src/schema/messages/security.ts"
import { STANDARD_AUTHORIZER } from "../../../src/schema/settings/brokerTable.ts"
import { Acceptor } from "../../../src/services/Acceptor.ts"
import { startBroker } from "../../support/broker.ts"
import { WireClient } from "../../support/WireClient.ts"

const PASSWORD = "open sesame"

/** Anonymous clients are super users, and `users` may log in to a SASL_PLAINTEXT listener. */
export const securedSettings = (users) => ({
  "authorizer.class.name": STANDARD_AUTHORIZER,
  "super.users": "User:ANONYMOUS",
  "sasl.enabled.mechanisms": "PLAIN",
  "listener.name.sasl_plaintext.plain.sasl.jaas.config":
    `org.apache.kafka.common.security.plain.PlainLoginModule required ${
      users.map((user) => `user_${user}="${PASSWORD}"`).join(" ")
    };`
})

export const logIn = async (port, user) => {
  const client = await WireClient.open(port)
  await client.send(SaslHandshake, { mechanism: "PLAIN" })
  const { errorCode } = await client.send(SaslAuthenticate, { authBytes: Buffer.from(`\0${user}\0${PASSWORD}`) })
  if (errorCode !== 0) throw new Error(`${user} could not log in`)
  return client
}

/** From words, as in `acl("alice", "Allow Read Topic orders")`. A name that ends with `...` is a prefix. */
export const acl = (user, words, host = "*") => {
  const [permission, operation, type, name = CLUSTER] = words.split(" ")
  return {
    principal: `User:${user}`,
    host,
    permission: Permission[permission],
    operation: Operation[operation],
    resourceType: ResourceType[type],
    resourceName: name.replace(/\.\.\.$/, ""),
    patternType: name.endsWith("...") ? PatternType.Prefixed : PatternType.Literal
  }
}

export const EVERY_ACL = { resourceType: ANY, patternType: ANY, operation: ANY, permission: ANY }

const expectDone = (results) => {
  const failed = results.find(({ errorCode }) => errorCode !== 0)
  if (failed !== undefined) throw new Error(`Refused with ${failed.errorCode}: ${failed.errorMessage}`)
}

export const createAcls = async (admin, creations) => expectDone((await admin.send(CreateAcls, { creations })).results)

/** As in `quota({ user: "alice", "client-id": null }, { producer_byte_rate: 1000 })`. A null value removes. */
export const quota = (entity, values) => ({
  entity: Object.entries(entity).map(([entityType, entityName]) => ({ entityType, entityName })),
  ops: Object.entries(values).map(([key, value]) => ({ key, value: value ?? 0, remove: value === null }))
})

export const setQuotas = (admin, ...entries) =>
  Effect.map(admin.call(AlterClientQuotas, { entries }), (response) => expectDone(response.entries))

/** Its `client` is a super user. `alice` and `bob` begin with no rights. */
export const startSecured = Effect.fnUntraced(function*({ settings = {}, storage, users = [] } = {}) {
  const broker = yield* startBroker({
    "listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
    "group.initial.rebalance.delay.ms": 0,
    ...securedSettings(["alice", "bob", ...users]),
    ...settings
  }, storage)
  const saslPort = Context.get(broker.services, Acceptor).addresses[1].port
  const as = (user) =>
    Effect.acquireRelease(Effect.promise(() => logIn(saslPort, user)), (client) => Effect.sync(() => client.close()))
  const grant = (user, ...sentences) =>
    Effect.promise(() => createAcls(broker.client, sentences.map((words) => acl(user, words))))
  return { ...broker, saslPort, as, grant, alice: yield* as("alice") }
})
