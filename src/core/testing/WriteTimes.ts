/** When the records of one partition were written, by the broker's clock. */
import { lastWhere } from "../storage/search.ts"

export class WriteTimes {
  /** Each holds for its offset and those up to the next. */
  readonly #marks: Array<{ readonly offset: number; readonly timeMs: number }> = []

  note(offset: number, timeMs: number): void {
    if (this.#marks.at(-1)?.timeMs !== timeMs) this.#marks.push({ offset, timeMs })
  }

  /** Undefined for a record that was in the folder before the first mark. */
  of(offset: number): number | undefined {
    return this.#marks[this.#indexOf(offset)]?.timeMs
  }

  forgetBefore(offset: number): void {
    this.#marks.splice(0, Math.max(0, this.#indexOf(offset)))
  }

  #indexOf(offset: number): number {
    const marks = this.#marks
    return marks.length === 0 || offset < marks[0].offset
      ? -1
      : lastWhere(marks.length, (at) => marks[at].offset <= offset)
  }
}
