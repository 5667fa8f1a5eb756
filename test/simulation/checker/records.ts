/** The rules for records. Each yields its violations. */
import { groupBy, type Ledger } from "./Ledger.ts"

export function* eachHasOnePlace(ledger: Ledger) {
  const occupants = new Map()
  for (const [id, placements] of ledger.placements) {
    const { partition } = ledger.sends.get(id)
    const offsets = [...new Set<number>(placements.map(({ offset }) => offset))]
    if (offsets.length > 1) yield { kind: "duplicated", detail: `${id} is in ${partition} at ${offsets.join(" and ")}` }
    for (const place of offsets.map((offset) => `${partition} at ${offset}`)) {
      if (occupants.has(place)) {
        yield { kind: "offset reused", detail: `${occupants.get(place)} and ${id} are in ${place}` }
      }
      occupants.set(place, id)
    }
  }
}

export function* producersKeepOrder(ledger: Ledger) {
  const owed = ledger.all("Send").filter((send) => ledger.isOwed(send) && ledger.placements.has(send.id))
  for (const sends of groupBy(owed, ({ partition, producer }) => `${producer} ${partition}`).values()) {
    for (const [index, { id, partition }] of sends.entries()) {
      const earlier = sends[index - 1]?.id
      if (index > 0 && ledger.offsetOf(id) < ledger.offsetOf(earlier)) {
        yield { kind: "reordered", detail: `${id} was sent after ${earlier}, and is before it in ${partition}` }
      }
    }
  }
}

export function* readsShowOnlyWhatCommitted(ledger: Ledger) {
  for (const { at, from, partition, records } of ledger.all("Read")) {
    let next = from
    for (const [offset, id] of records) {
      const where = `${id} was read in ${partition} at ${offset}`
      if (offset < next) yield { kind: "backwards", detail: `${where}, by a reader that had reached ${next}` }
      next = offset + 1
      const send = ledger.sends.get(id)
      if (send?.partition !== partition) yield { kind: "invented", detail: `${where}, and was never sent there` }
      const why = ledger.whyHidden(send?.transaction, at)
      if (why) yield { kind: "aborted read", detail: `${where}, though ${send.transaction} ${why}` }
    }
  }
}

/** Whether compaction could have removed `send`. `kin` are all the records of its key. */
const mayBeCompacted = (ledger: Ledger, send, kin, shownIds) => {
  const offset = ledger.offsetOf(send.id) ?? -1
  // A tombstone goes in the end, but never before the values that it deletes.
  if (send.isTombstone && !kin.some(({ id }) => shownIds.has(id) && ledger.offsetOf(id) < offset)) return true
  return kin.some((other) => {
    if (other === send || (ledger.offsetOf(other.id) ?? Infinity) < offset) return false
    // A tombstone of unknown outcome may have come and gone unseen.
    const mayHaveBeen = other.transaction === undefined || ledger.mayHaveCommitted(other.transaction)
    return other.isTombstone ? mayHaveBeen : ledger.isOwed(other)
  })
}

const firstAtOrAfter = (sorted, offset) => {
  let [low, high] = [0, sorted.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (sorted[middle].offset < offset) low = middle + 1
    else high = middle
  }
  return low
}

export function* readsSkipNothing(ledger: Ledger) {
  const readsOf = groupBy(ledger.all("Read"), ({ partition }) => partition)
  for (const [partition, sends] of groupBy(ledger.all("Send"), (send) => send.partition)) {
    const { compacts, expires } = ledger.policies.get(partition) ?? {}
    const byKey = groupBy(sends, ({ key }) => key)
    // One whose offset nobody learned is looked for in the final read alone, unless it may have expired.
    const owed = sends.filter((send) => ledger.isOwed(send))
      .map((send) => ({ send, offset: ledger.offsetOf(send.id) ?? (expires ? -1 : Number.MAX_SAFE_INTEGER) }))
      .sort((a, b) => a.offset - b.offset)
    const missed = new Set()

    for (const read of readsOf.get(partition) ?? []) {
      const isFinal = read.finalEnd !== undefined
      const from = isFinal && !expires ? 0 : read.from
      // What lies behind a hanging transaction is reported as that.
      const upTo = isFinal && read.upTo >= read.finalEnd ? Infinity : read.upTo
      const shownIds = new Set(read.records.map(([, id]) => id))
      for (const { send } of owed.slice(firstAtOrAfter(owed, from), firstAtOrAfter(owed, upTo))) {
        if (shownIds.has(send.id) || missed.has(send)) continue
        if (compacts && mayBeCompacted(ledger, send, byKey.get(send.key), shownIds)) continue
        missed.add(send)
        const what = `${send.id}${send.transaction === undefined ? "" : ` of ${send.transaction}`}`
        yield {
          kind: ledger.kindOfLoss(send.transaction),
          detail: `${what} belongs in ${partition} at ${ledger.offsetOf(send.id) ?? "some offset"}, and ${
            isFinal ? "the final read" : `a read from ${read.from} to ${read.upTo}`
          } lacks it`
        }
      }
    }
  }
}

export function* partitionsAreReadToTheEnd(ledger: Ledger) {
  for (const partition of new Set<string>(ledger.all("Send").map((send) => send.partition))) {
    const read = ledger.finalReads.get(partition)
    if (read === undefined) yield { kind: "unjudged", detail: `${partition} has no final read` }
    else if (read.upTo < read.finalEnd) {
      yield { kind: "hanging", detail: `${partition} ends at ${read.finalEnd}, and can be read only to ${read.upTo}` }
    }
  }
}
