/** The Cluster of a broker that is alone: it leads every partition for good. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Cluster, type Leader, type Member } from "../../services/cluster/Cluster.ts"

export const SingleBroker = (nodeId: number): Layer.Layer<Cluster> =>
  Layer.sync(Cluster, () => {
    const leader: Leader = { nodeId, epoch: 0 }
    const listeners: Array<() => void> = []
    let members: ReadonlyArray<Member> = []
    return Cluster.of({
      nodeId,
      get members() {
        return members
      },
      leaderOf: () => leader,
      onChange: (listener) => void listeners.push(listener),
      join: (advertised) =>
        Effect.sync(() => {
          members = [{ nodeId, listeners: advertised }]
          for (const listener of listeners) listener()
        }),
      refresh: Effect.void,
      traffic: { sqlStatementsTotal: 0, objectRequestsTotal: 0 }
    })
  })
