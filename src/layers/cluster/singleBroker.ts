/** The Cluster of a broker that is alone: it leads every partition for good. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { Cluster, type Leader, type Member } from "../../services/cluster/Cluster.ts"

export const singleBroker = (nodeId: number): Cluster["Service"] => {
  const leader: Leader = { nodeId, epoch: 0 }
  const members: Array<Member> = [{ nodeId, listeners: [] }]
  return Cluster.of({
    isShared: false,
    nodeId,
    members,
    listed: members,
    leaderOf: () => leader,
    onChange: constVoid,
    join: (listeners) => Effect.sync(() => void (members[0] = { nodeId, listeners })),
    refresh: Effect.void,
    traffic: { sqlStatementsTotal: 0, objectRequestsTotal: 0 }
  })
}
