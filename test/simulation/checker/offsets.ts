/** The rules for groups' offsets and for watermarks. Each yields its violations. */
import { groupBy, type Ledger } from "./Ledger.ts"

const nameOf = ({ group, partition }) => `${group}'s offset in ${partition}`

/** Yields each observation that is below a fact which was known before it was asked for, with that fact. */
function* regressions(facts, observations) {
  const known = facts.toSorted((a, b) => a.at - b.at)
  let [next, highest] = [0, undefined]
  for (const observation of observations.toSorted((a, b) => a.askedAt - b.askedAt)) {
    for (; next < known.length && known[next].at < observation.askedAt; next++) {
      if (highest === undefined || known[next].offset > highest.offset) highest = known[next]
    }
    if (highest !== undefined && observation.offset < highest.offset) yield [observation, highest]
  }
}

export function* marksNeverFall(ledger: Ledger) {
  for (const [name, marks] of groupBy(ledger.all("Mark"), (mark) => mark.name)) {
    for (const [mark, earlier] of regressions(marks, marks)) {
      yield { kind: "backwards", detail: `${name} fell from ${earlier.offset} to ${mark.offset}` }
    }
  }
}

export function* positionsShowOnlyWhatCommitted(ledger: Ledger) {
  for (const position of ledger.all("Position").filter(({ offset }) => offset >= 0)) {
    const advance = ledger.advances.get(position.id)
    const what = `${nameOf(position)} was ${position.offset}`
    if (advance?.offset !== position.offset || nameOf(advance) !== nameOf(position)) {
      yield { kind: "invented", detail: `${what}, which nobody committed` }
    }
    const why = ledger.whyHidden(advance?.transaction, position.at)
    if (why) yield { kind: "aborted read", detail: `${what}, though ${advance.transaction} ${why}` }
  }
}

export function* positionsNeverFall(ledger: Ledger) {
  const acknowledged = new Map(ledger.all("Advanced").map(({ at, id }) => [id, at]))
  const positionsOf = groupBy(ledger.all("Position"), nameOf)
  for (const [name, advances] of groupBy(ledger.all("Advance"), nameOf)) {
    const positions = positionsOf.get(name) ?? []
    const final = positions.find(({ isFinal }) => isFinal)
    if (final === undefined) yield { kind: "unjudged", detail: `${name} has no final value` }

    const promises = advances.flatMap(({ id, offset, transaction }) => {
      if (transaction === undefined) return acknowledged.has(id) ? [{ at: acknowledged.get(id), offset }] : []
      // With `require_stable`, a transaction's offsets are either withheld or in force from before it asks to commit.
      const asked = ledger.hasCommitted(transaction) && ledger.commits.get(transaction)
      return asked ? [{ at: asked.at, offset, transaction }] : []
    })
    for (const [position, { offset, transaction }] of regressions([...promises, ...positions], positions)) {
      yield transaction === undefined
        ? { kind: "backwards", detail: `${name} fell from ${offset} to ${position.offset}` }
        : {
          kind: ledger.kindOfLoss(transaction),
          detail: `${name} was ${position.offset} after ${transaction} had committed ${offset}`
        }
    }
  }
}
