/** TxnOffsetCommit 0–6. From version 5 it also brings the group into the transaction. */
import * as Effect from "effect/Effect"
import { inSlices } from "../groups/ask.ts"
import { proposeOffsets } from "../groups/state/offsets/commit.ts"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { isRefusal } from "../requests/partitions.ts"
import { eachPartition, type Refuse } from "../requests/refuse.ts"
import { OFFSETS_TOPIC } from "../schema/internalTopics.ts"
import { TxnOffsetCommit } from "../schema/messages/transactions.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal } from "../schema/wire/ErrorCode.ts"
import { GroupCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { Topics } from "../services/Topics.ts"
import { makeGetPermits } from "../transactions/ask.ts"

const ABORTABLE_SINCE = 4
const ADDS_SINCE = 5

/** The client takes this for an answer of the group's coordinator, whatever stood in the way. */
const codeOf = ({ errorCode }: Refusal, version: number): ErrorCode => {
  switch (errorCode) {
    case ErrorCode.ProducerFenced:
      return ErrorCode.InvalidProducerEpoch
    case ErrorCode.TransactionAbortable:
      return version >= ABORTABLE_SINCE ? errorCode : ErrorCode.InvalidTxnState
    case ErrorCode.ConcurrentTransactions:
      return version >= ADDS_SINCE ? errorCode : ErrorCode.CoordinatorNotAvailable
    case ErrorCode.NotLeaderOrFollower:
      return ErrorCode.NotCoordinator
    case ErrorCode.KafkaStorageError:
    case ErrorCode.NotCoordinator:
    case ErrorCode.CoordinatorLoadInProgress:
      return ErrorCode.CoordinatorNotAvailable
    default:
      return errorCode
  }
}

const refuse: Refuse<typeof TxnOffsetCommit> = ({ topics }, errorCode) => ({
  topics: eachPartition(topics, { errorCode })
})

export default define(TxnOffsetCommit, {
  guard: (request, gate) => {
    const { groupId, transactionalId } = request
    if (!gate.rights.may("Write", "TransactionalId", transactionalId)) {
      return gate.refuse(request, DENIED.TransactionalId)
    }
    if (!gate.rights.may("Read", "Group", groupId)) return gate.refuse(request, DENIED.Group)
    return gate.passTopics(request, "Read")
  },
  refuse,
  serve: Effect.gen(function*() {
    const [topics, groups, getPermits] = yield* Effect.all([Topics, GroupCoordinator, makeGetPermits])

    const commit = Effect.fnUntraced(function*(request: RequestOf<typeof TxnOffsetCommit>, version: number) {
      yield* groups.prepare
      const index = groups.shardOf(request.groupId)
      const partition = topics.byName.get(OFFSETS_TOPIC)!.partitions[index]
      const permit = (yield* getPermits(request, [partition], version >= ADDS_SINCE)).get(partition)
      if (permit !== undefined && isRefusal(permit)) return yield* Effect.fail(permit)
      const hold = (slice: typeof request.topics) =>
        groups.holdOffsets(
          index,
          request,
          permit,
          (shard) => proposeOffsets(shard, { ...request, topics: slice }, version)
        )
      return { topics: yield* inSlices(request.topics, (slice) => Effect.map(hold(slice), (held) => held.topics)) }
    })

    return (request, { version }) =>
      Effect.succeed(
        parked(Effect.catch(commit(request, version), (why) => Effect.succeed(refuse(request, codeOf(why, version)))))
      )
  })
})
