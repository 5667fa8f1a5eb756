/** The rules for whole transactions. Each yields its violations. */
import { groupBy, type Ledger } from "./Ledger.ts"

export function* zombiesCannotCommit(ledger: Ledger) {
  for (const { at, producer, transaction } of ledger.commits.values()) {
    if (ledger.fenced.get(producer)?.at < at && ledger.hasCommitted(transaction)) {
      yield { kind: "zombie", detail: `${transaction} committed, though ${producer} had been fenced before it asked` }
    }
  }
}

/** A group that transforms has one output for each input before its final offset, and none for the rest. */
export function* inputsAreTransformedOnce(ledger: Ledger) {
  const outputs = ledger.all("Send").filter(({ source }) => source !== undefined)
  const finals = groupBy(ledger.all("Position").filter(({ isFinal }) => isFinal), ({ group }) => group)
  for (const [group, sends] of groupBy(outputs, ({ source }) => source.group)) {
    const outputsOf = groupBy(sends.filter((send) => ledger.isOwed(send)), ({ source }) => source.id)
    for (const { offset: end, partition } of finals.get(group) ?? []) {
      for (const [offset, id] of ledger.finalReads.get(partition)?.records ?? []) {
        const made = (outputsOf.get(id) ?? []).map((output) => output.id)
        const input = `${id}, in ${partition} at ${offset}`
        if (made.length > 1) {
          yield { kind: "duplicated", detail: `${group} made ${made.join(" and ")} from ${input}` }
        } else if (made.length !== Number(offset < end)) {
          yield { kind: "torn", detail: `${group} is at ${end}, and made ${made[0] ?? "nothing"} from ${input}` }
        }
      }
    }
  }
}
