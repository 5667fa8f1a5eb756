/**
 * Bugs to plant in the broker, one at a time, to show that the simulation finds them. Each replaces one piece of source
 * as it is bundled, and names the kinds of violation that it must cause. No file is changed.
 */
import { readFileSync } from "node:fs"
import { join } from "node:path"

export const plants = [
  // Produce answers as soon as the batch is written.
  {
    name: "ack-before-sync",
    shows: ["lost"],
    file: "apis/Produce.ts",
    sound: "if (log.highWatermark >= endOffset) continue",
    faulty: "continue"
  },
  // A batch that is already in the log is taken for a new one.
  {
    name: "retry-stored-again",
    shows: ["duplicated"],
    file: "core/log/ProducerState.ts",
    sound: "return { _tag: \"Duplicate\", baseOffset, lastOffset: baseOffset + delta, maxTimestamp }",
    faulty: "return fresh"
  },
  // A batch may overtake one that was lost.
  {
    name: "sequence-unchecked",
    shows: ["reordered"],
    file: "core/log/ProducerState.ts",
    sound: "if (original === undefined) return outOfOrder(id, sequence, expected)",
    faulty: "if (original === undefined) return fresh"
  },
  // A start ignores what only the journal had secured.
  {
    name: "journal-not-replayed",
    shows: ["lost"],
    file: "layers/storage/disk/Journal.ts",
    sound: "for (const path of paths) yield* replay(data, path)",
    faulty: ""
  },
  // The last stable offset overlooks open transactions.
  {
    name: "open-transaction-readable",
    shows: ["aborted read"],
    file: "core/log/TransactionIndex.ts",
    sound: "Math.min(highWatermark, this.appendingAt, this.#firstOpenOffset)",
    faulty: "Math.min(highWatermark, this.appendingAt)"
  },
  // After a restart, aborts from before the snapshot are forgotten.
  {
    name: "aborts-not-in-snapshot",
    shows: ["aborted read"],
    file: "core/log/ProducerState.ts",
    sound: "state.transactions.read(reader)",
    faulty: "state.transactions.read(reader), state.transactions.forgetAbortsBefore(Infinity)"
  },
  // Compaction lets an aborted record replace a committed one.
  {
    name: "aborted-supersedes",
    shows: ["lost", "torn"],
    file: "fibers/storage/compact.ts",
    sound: "fate === \"Committed\" ?",
    faulty: "fate !== \"Marker\" ?"
  },
  // A transaction is noted as complete while a power cut could still take a marker.
  {
    name: "complete-before-markers-sync",
    shows: ["hanging", "torn", "aborted read"],
    file: "layers/transactions/MarkersLive.ts",
    sound: "Effect.catch(log.committed(endOffset), partition.refuse)",
    faulty: "Effect.void"
  },
  // A start does not finish a transaction that had been decided.
  {
    name: "decision-not-resumed",
    shows: ["hanging"],
    file: "fibers/transactions/transactionMachine.ts",
    sound: "const started = new WeakSet<Transaction>()",
    faulty: "const started = new WeakSet<Transaction>(shard.transactions.values())"
  },
  // A late batch of the older protocol is stored after its transaction has ended.
  {
    name: "partition-unverified",
    shows: ["hanging", "aborted read"],
    file: "core/transactions/enlist.ts",
    sound: "members.get(topic)?.has(partition) ? undefined : NOT_ADDED",
    faulty: "undefined"
  },
  // A successor is given its predecessor's epoch.
  {
    name: "zombie-not-fenced",
    shows: ["zombie"],
    file: "core/transactions/init.ts",
    sound: "(isRetry ? 0 : 1)",
    faulty: "(isRetry || (known && !isHolder) ? 0 : 1)"
  },
  // A member that has lost its partitions may still put offsets in a transaction.
  {
    name: "generation-unchecked",
    shows: ["duplicated", "backwards"],
    file: "core/groups/offsets/commitInTransaction.ts",
    sound: "checkCommitter(shard, request, asVersion)",
    faulty: "ErrorCode.None"
  },
  // A start drops the offsets of open transactions.
  {
    name: "pending-offsets-not-loaded",
    shows: ["torn"],
    file: "fibers/groups/groupMachine.ts",
    sound: "return shard.pending.hold(heldBy, record)",
    faulty: "return"
  },
  // `require_stable` is ignored.
  {
    name: "stale-offset-served",
    shows: ["torn"],
    file: "core/groups/offsets/fetch.ts",
    sound: "requireStable && shard.pending.has(groupId, topic, partition)",
    faulty: "false"
  }
]

const pathOf = ({ file }) => join(import.meta.dirname, "../../src", file)

/** It throws if the source has changed so that the plant no longer applies. */
export const plantedSource = (plant) => {
  const parts = readFileSync(pathOf(plant), "utf8").split(plant.sound)
  if (parts.length === 2) return parts.join(plant.faulty)
  throw new Error(`The plant ${plant.name} needs src/${plant.file} to hold this once: ${plant.sound}`)
}

/** A plugin for the bundler. */
export const sow = (plant) => ({ name: plant.name, load: (id) => id === pathOf(plant) ? plantedSource(plant) : null })
