/** A waiting line in which groups take turns, so that one with thousands of items holds up another by one item. */

/** Its iterator is kept, since a new one would have to skip all that was deleted before it. */
class Line<A> {
  readonly items = new Set<A>()
  private readonly front = this.items.values()

  /** There must be an item: an iterator that has reached the end sees no more. */
  take(): A {
    const item = this.front.next().value as A
    this.items.delete(item)
    return item
  }
}

export class FairLine<A> {
  private readonly groupOf: (item: A) => string
  private readonly groups = new Line<string>()
  private readonly lines = new Map<string, Line<A>>()

  constructor(groupOf: (item: A) => string) {
    this.groupOf = groupOf
  }

  get isEmpty(): boolean {
    return this.lines.size === 0
  }

  /** An item that is waiting already keeps its place. */
  add(item: A): void {
    const group = this.groupOf(item)
    let line = this.lines.get(group)
    if (line === undefined) {
      this.lines.set(group, line = new Line())
      this.groups.items.add(group)
    }
    line.items.add(item)
  }

  take(): A | undefined {
    if (this.isEmpty) return undefined
    const group = this.groups.take()
    const line = this.lines.get(group)!
    const item = line.take()
    if (line.items.size > 0) this.groups.items.add(group)
    else this.lines.delete(group)
    return item
  }
}
