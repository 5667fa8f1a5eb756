import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"
import { spawnSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { ApiVersions } from "../../src/schema/messages/cluster.ts"
import { DescribeGroups } from "../../src/schema/messages/groups.ts"
import { ListTransactions } from "../../src/schema/messages/transactions.ts"
import { batchOf, createTopic, fetchOne, produce } from "../apis/requests.ts"
import { startBroker, until } from "../support/broker.ts"

it("compiles no definition and no list that is incomplete", () => {
  const path = (relative) => fileURLToPath(new URL(relative, import.meta.url))
  const command = [path("../../node_modules/typescript/bin/tsc"), "-p", path("incomplete")]
  expect(spawnSync(process.execPath, command, { encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 })
})

it.effect("gives each administrative request a span that ends, and the others none", () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  return Effect.gen(function*() {
    const { client } = yield* startBroker()
    const topic = yield* createTopic(client, "t")
    yield* client.call(ApiVersions, {})
    yield* produce(client, topic, batchOf(["v"]))
    yield* fetchOne(client, topic)
    yield* client.call(DescribeGroups, { groupIds: ["g"] })
    yield* client.call(ListTransactions, {})

    const served = spans.filter(({ kind }) => kind === "server")
    expect(served.map(({ name }) => name)).toEqual(["CreateTopics", "DescribeGroups", "ListTransactions"])
    yield* until(() => served.every(({ status }) => status._tag === "Ended"))
  }).pipe(Effect.withTracer(tracer))
})
