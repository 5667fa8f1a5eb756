/** WriteTxnMarkers 1-2. It answers once the markers are synced. */
import * as Effect from "effect/Effect"
import { WriteTxnMarkers } from "../../schema/messages/transactions/WriteTxnMarkers.ts"
import { KIP_890 } from "../../schema/transactions/TransactionRecord.ts"
import { parked } from "../../services/network/Router.ts"
import { Markers } from "../../services/transactions/Markers.ts"
import { endpoint } from "../Endpoint.ts"
import { distinctPartitions } from "../repeats.ts"

const TRANSACTIONS_AT_ONCE_MAX = 64

export const writeTxnMarkers = endpoint(
  WriteTxnMarkers,
  Markers.useSync((markers) => (request) =>
    Effect.forEach(request.markers, ({ topics, transactionVersion, ...marker }) => {
      const wanted = distinctPartitions(topics, ({ name }) => name, ({ partitions }) => partitions)
      return Effect.map(
        markers.write(
          { ...marker, raisesEpoch: transactionVersion >= KIP_890 },
          wanted.map(({ indexes, name }) => ({ name, partitions: indexes }))
        ),
        (outcomes) => ({ producerId: marker.producerId, topics: outcomes })
      )
    }, { concurrency: TRANSACTIONS_AT_ONCE_MAX }).pipe(
      Effect.map((answers) => ({ markers: answers })),
      (answer) => Effect.succeed(parked(answer))
    )
  )
)
