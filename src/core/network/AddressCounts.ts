/** The open connections of each address, across listeners. */
export class AddressCounts {
  readonly #open = new Map<string, number>()
  readonly #limit: number
  readonly #overrides: ReadonlyMap<string, number>

  constructor(limit: number, overrides: ReadonlyMap<string, number>) {
    this.#limit = limit
    this.#overrides = overrides
  }

  tryAdd(address: string): boolean {
    const open = this.#open.get(address) ?? 0
    if (open >= (this.#overrides.get(address) ?? this.#limit)) return false
    this.#open.set(address, open + 1)
    return true
  }

  remove(address: string): void {
    const open = this.#open.get(address) ?? 0
    if (open > 1) this.#open.set(address, open - 1)
    else this.#open.delete(address)
  }
}
