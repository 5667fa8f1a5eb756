/** A program that stores one record by its settings and prints what it reads back, for `bundle.test.ts` to bundle. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { clusterStorageOf } from "../../src/layers/cluster/clusterStorageOf.ts"
import { resolveSettings } from "../../src/schema/settings/BrokerSettings.ts"
import { Cluster } from "../../src/services/cluster/Cluster.ts"
import * as S from "../../test/log/support.ts"

void Effect.runPromise(Effect.scoped(Effect.gen(function*() {
  const settings = yield* Effect.fromResult(resolveSettings(JSON.parse(process.argv[2])))
  const { catalog, context, open } = yield* S.start(clusterStorageOf(settings, settings["cluster.database.url"]))
  const cluster = Context.get(context, Cluster)
  yield* cluster.join([])
  yield* catalog.commit([{ _tag: "PutTopic", topic: { name: "t", id: "id-t", partitionCount: 1, overrides: {} } }])
  yield* S.write(yield* open(), S.numbered([7]))
  console.log(JSON.stringify([yield* S.numbersOf(yield* open()), cluster.nodeId, cluster.traffic.objectRequestsTotal]))
})))
