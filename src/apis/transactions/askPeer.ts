/** Asks another broker, which coordinates the transaction, about this one's partitions. */
import * as Effect from "effect/Effect"
import type { EnlistRequest, Verdicts } from "../../core/transactions/enlist.ts"
import { AddPartitionsToTxn } from "../../schema/messages/transactions/AddPartitionsToTxn.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import type { Peers } from "../../services/cluster/Peers.ts"

const VERSION = 5
const NOT_YET = refusal(
  ErrorCode.CoordinatorNotAvailable,
  "The transaction's coordinator has not heard of the topic yet"
)
const NOT_ALLOWED = refusal(
  ErrorCode.InvalidTxnState,
  "Brokers may not call each other: give their principals ClusterAction"
)

/** These partitions exist, so a coordinator that says otherwise is only behind. */
const BEHIND: ReadonlySet<number> = new Set([ErrorCode.UnknownTopicOrPartition, ErrorCode.OperationNotAttempted])

export const askPeer = (peers: Peers["Service"], nodeId: number, request: EnlistRequest): Effect.Effect<Verdicts> =>
  Effect.match(peers.call(nodeId, AddPartitionsToTxn, VERSION, { transactions: [request] }), {
    onFailure: (why) => () => why,
    onSuccess: ({ errorCode, transactions }): Verdicts => {
      if (errorCode === ErrorCode.ClusterAuthorizationFailed) return () => NOT_ALLOWED
      const codes = new Map(
        transactions.flatMap(({ topics }) => topics).flatMap(({ name, partitions }) =>
          partitions.map((each) => [`${name}/${each.partitionIndex}`, each.errorCode] as const)
        )
      )
      return (topic, partition) => {
        const code = codes.get(`${topic}/${partition}`)
        if (code === undefined || BEHIND.has(code)) return NOT_YET
        return code === ErrorCode.None ? undefined : refusal(code as ErrorCode)
      }
    }
  })
