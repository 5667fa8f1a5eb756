/** Finds the name that someone probably meant. */

const EDITS_MAX = 3

/** How many letters must be added, dropped, changed or swapped with a neighbour to turn one text into the other. */
const editDistance = (from: string, to: string): number => {
  const rows = [Array.from({ length: to.length + 1 }, (_, column) => column)]
  for (let row = 1; row <= from.length; row++) {
    const [above, current] = [rows[row - 1], [row]]
    for (let column = 1; column <= to.length; column++) {
      const change = above[column - 1] + (from[row - 1] === to[column - 1] ? 0 : 1)
      const isSwap = row > 1 && column > 1 && from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1]
      const swap = isSwap ? rows[row - 2][column - 2] + 1 : Infinity
      current.push(Math.min(change, swap, above[column] + 1, current[column - 1] + 1))
    }
    rows.push(current)
  }
  return rows[from.length][to.length]
}

const withDots = (name: string): string => name.toLowerCase().replaceAll(/[_-]/g, ".")

export const nearestName = (given: string, names: Iterable<string>): string | undefined => {
  const plain = withDots(given)
  let nearest: string | undefined
  // A short name is within a few edits of too many others.
  let editsToBeat = Math.min(EDITS_MAX, Math.floor(plain.length / 4)) + 1
  for (const name of names) {
    if (Math.abs(name.length - plain.length) >= editsToBeat) continue
    const edits = editDistance(plain, withDots(name))
    if (edits < editsToBeat) [nearest, editsToBeat] = [name, edits]
  }
  return nearest
}
