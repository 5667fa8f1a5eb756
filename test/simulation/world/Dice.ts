import { seeded } from "../../log/support.ts"

/** Every choice that a simulation makes comes from here. */
export class Dice {
  constructor(seed) {
    this.next = seeded(seed)
    // Neighbouring seeds start out alike.
    for (let turn = 0; turn < 8; turn++) this.next()
  }

  /** Both ends are included. */
  between(low, high) {
    return low + Math.floor(this.next() * (high - low + 1))
  }

  chance(probability) {
    return this.next() < probability
  }

  pick(items) {
    return items[this.between(0, items.length - 1)]
  }
}
