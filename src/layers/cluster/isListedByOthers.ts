import * as Effect from "effect/Effect"
import { DescribeCluster } from "../../schema/messages/DescribeCluster.ts"
import type { Cluster } from "../../services/cluster/Cluster.ts"
import type { Peers } from "../../services/cluster/Peers.ts"

const ANSWER_TIMEOUT_MS = 2000

/** Whether some other broker answers, and all that do still tell clients of this one. */
export const isListedByOthers = Effect.fnUntraced(function*(
  cluster: Cluster["Service"],
  peers: Peers["Service"]
): Effect.fn.Return<boolean> {
  const ask = (nodeId: number): Effect.Effect<ReadonlyArray<boolean>> =>
    peers.call(nodeId, DescribeCluster, 0, {}).pipe(
      Effect.timeout(ANSWER_TIMEOUT_MS),
      Effect.map(({ brokers }) => [brokers.some(({ brokerId }) => brokerId === cluster.nodeId)]),
      Effect.orElseSucceed(() => [])
    )
  const others = cluster.members.map(({ nodeId }) => nodeId).filter((nodeId) => nodeId !== cluster.nodeId)
  const answers = (yield* Effect.forEach(others, ask, { concurrency: "unbounded" })).flat()
  return answers.length > 0 && !answers.includes(false)
})
