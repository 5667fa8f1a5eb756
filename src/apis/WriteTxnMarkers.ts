/** WriteTxnMarkers 1–2. It answers once the markers are synced. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { eachNumbered } from "../requests/refuse.ts"
import { distinctPartitions } from "../requests/repeats.ts"
import { inTurns, spend } from "../runtime/turns.ts"
import { WriteTxnMarkers } from "../schema/messages/transactions.ts"
import { KIP_890 } from "../schema/TransactionRecord.ts"
import { Markers } from "../services/coordinators.ts"

const TRANSACTIONS_AT_ONCE_MAX = 64
const TRANSACTION_COST = 20

export default define(WriteTxnMarkers, {
  guard: (request, gate) =>
    gate.rights.has("ClusterAction", "Cluster") || gate.rights.may("Alter", "Cluster")
      ? gate.pass(request)
      : gate.refuse(request, DENIED.Cluster),
  refuse: ({ markers }, errorCode) => ({
    markers: markers.map(({ producerId, topics }) => ({ producerId, topics: eachNumbered(topics, errorCode) }))
  }),
  serve: Markers.useSync((markers) => (request) =>
    Effect.forEach(
      request.markers,
      Effect.fnUntraced(function*({ topics, transactionVersion, ...marker }) {
        yield* spend(TRANSACTION_COST)
        const wanted = yield* inTurns(distinctPartitions(topics, ({ name }) => name, ({ partitions }) => partitions))
        const outcomes = yield* markers.write(
          { ...marker, raisesEpoch: transactionVersion >= KIP_890 },
          wanted.map(({ indexes, name }) => ({ name, partitions: indexes }))
        )
        return { producerId: marker.producerId, topics: outcomes }
      }),
      { concurrency: TRANSACTIONS_AT_ONCE_MAX }
    ).pipe(Effect.map((answers) => ({ markers: answers })))
  )
})
