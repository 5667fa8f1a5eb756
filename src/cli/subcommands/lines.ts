/** Cuts input into lines. They stay bytes, so a message need not be UTF-8. */
import * as Effect from "effect/Effect"
import { CommandError, failWith } from "./CommandError.ts"

export const LINE_BYTES_MAX: number = 32 * 2 ** 20
const [LINE_FEED, CARRIAGE_RETURN] = [10, 13]

const withoutReturn = (line: Buffer): Buffer => line.at(-1) === CARRIAGE_RETURN ? line.subarray(0, -1) : line

/** Editors on Windows start a file with a mark of its encoding. */
const withoutMark = (line: Buffer): Effect.Effect<Buffer, CommandError> => {
  const start = line.toString("hex", 0, 3)
  if (/^(fffe|feff)/.test(start)) return failWith("The input is in UTF-16: save it again as UTF-8")
  return Effect.succeed(start === "efbbbf" ? line.subarray(3) : line)
}

/** Calls `onLines` with the lines that each chunk completes, and reads no more until that is done. */
export const forEachLines = Effect.fnUntraced(function*<R>(
  input: AsyncIterable<Buffer, undefined>,
  onLines: (lines: ReadonlyArray<Buffer>) => Effect.Effect<void, CommandError, R>
): Effect.fn.Return<void, CommandError, R> {
  const chunks = input[Symbol.asyncIterator]()
  const next = Effect.tryPromise({
    try: async () => (await chunks.next()).value,
    catch: (error) => new CommandError({ message: `Cannot read the input: ${(error as Error).message}` })
  })
  let isFirst = true
  const deliver = Effect.fnUntraced(function*(lines: Array<Buffer>) {
    if (isFirst) lines[0] = yield* withoutMark(lines[0])
    isFirst = false
    yield* onLines(lines.map(withoutReturn))
  })

  let unfinished: Array<Buffer> = []
  let unfinishedBytes = 0
  for (let chunk = yield* next; chunk !== undefined; chunk = yield* next) {
    const lines: Array<Buffer> = []
    let start = 0
    for (let end; (end = chunk.indexOf(LINE_FEED, start)) >= 0; start = end + 1) {
      lines.push(Buffer.concat([...unfinished, chunk.subarray(start, end)]))
      unfinished = []
      unfinishedBytes = 0
    }
    if (lines.length > 0) yield* deliver(lines)
    unfinished.push(chunk.subarray(start))
    unfinishedBytes += chunk.length - start
    if (unfinishedBytes > LINE_BYTES_MAX) yield* failWith(`A line of the input is over ${LINE_BYTES_MAX} bytes`)
  }
  if (unfinishedBytes > 0) yield* deliver([Buffer.concat(unfinished)])
})
