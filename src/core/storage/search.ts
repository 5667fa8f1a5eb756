/** The last of `count` positions at which `holds` is true, or -1. It must be true up to some point and false after. */
export const lastWhere = (count: number, holds: (position: number) => boolean): number => {
  // Most reads are at a log's tail.
  if (count === 0 || holds(count - 1)) return count - 1
  let below = -1
  let above = count - 1
  while (above - below > 1) {
    const middle = (below + above) >>> 1
    if (holds(middle)) below = middle
    else above = middle
  }
  return below
}
