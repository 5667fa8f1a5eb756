/** Before a transaction's first write to a partition, its coordinator is asked whether the partition belongs to it. */
import * as Effect from "effect/Effect"
import type { Enlistment } from "../../core/log/ProducerState.ts"
import type { EnlistRequest, Verdicts } from "../../core/transactions/enlist.ts"
import { type Claim, CONCURRENT } from "../../core/transactions/identity.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { Peers } from "../../services/cluster/Peers.ts"
import type { Ledger, Partition } from "../../services/log/Topics.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { openTogether } from "../openTogether.ts"
import { mentionsBy } from "../repeats.ts"
import { askToEnlist } from "./ask.ts"
import { askPeer } from "./askPeer.ts"

/** The first answer may have waited for the markers of the transaction before, which void it. */
const ASKS_MAX = 3

export type Permit = Enlistment | Refusal
/** It leaves out the partitions in which the transaction is open already. */
export type Permits = ReadonlyMap<Partition, Permit>

/** With `adds`, as under KIP-890, the write itself brings the partition into the transaction. */
export type GetPermits = (claim: Claim, partitions: ReadonlyArray<Partition>, adds: boolean) => Effect.Effect<Permits>

export const needsPermit = (partition: Partition, producerId: number, epoch: number): boolean =>
  partition.openedLedger?.producers.isOpen(producerId, epoch) !== true

export type PermitNeeds = TransactionCoordinator | Cluster | Peers

export const makeGetPermits: Effect.Effect<GetPermits, never, PermitNeeds> = Effect.gen(function*() {
  const [coordinator, cluster, peers] = yield* Effect.all([TransactionCoordinator, Cluster, Peers])

  const ask = (request: EnlistRequest): Effect.Effect<Verdicts> => {
    const nodeId = coordinator.leaderOf(coordinator.shardOf(request.transactionalId)) ?? cluster.nodeId
    return nodeId === cluster.nodeId ? askToEnlist(coordinator, request) : askPeer(peers, nodeId, request)
  }

  return Effect.fnUntraced(function*({ producerEpoch, producerId, transactionalId }, partitions, adds) {
    const permits = new Map<Partition, Permit>()
    let unsettled: Array<{ readonly partition: Partition; readonly ledger: Ledger }> = []
    yield* openTogether(partitions, cluster.isShared)
    for (const partition of new Set(partitions)) {
      const opened = yield* Effect.result(partition.ledger)
      if (opened._tag === "Failure") permits.set(partition, opened.failure)
      else if (needsPermit(partition, producerId, producerEpoch)) {
        unsettled.push({ partition, ledger: opened.success })
      }
    }

    for (let asks = 0; asks < ASKS_MAX && unsettled.length > 0; asks++) {
      const ends = unsettled.map(({ ledger }) => ledger.log.highWatermark)
      const topics = Array.from(
        mentionsBy(unsettled, ({ partition }) => partition.topic.name),
        ([name, ofTopic]) => ({ name, partitions: ofTopic.map(({ partition }) => partition.index) })
      )
      const verdicts = yield* ask({
        transactionalId,
        producerId,
        producerEpoch,
        verifyOnly: !adds,
        topics
      })
      unsettled = unsettled.filter(({ ledger, partition }, at) => {
        const refused = verdicts(partition.topic.name, partition.index)
        const isVoid = refused === undefined && ledger.producers.isEndedSince(producerId, ends[at])
        permits.set(partition, isVoid ? CONCURRENT : refused ?? { askedAt: ends[at], startsAtZero: adds })
        return isVoid
      })
    }
    return permits
  })
})
