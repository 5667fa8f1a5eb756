/** A protocol of one line, "verb argument". It is JavaScript because workers import it as it stands. */
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import { isMainThread, threadId } from "node:worker_threads"

const VERBS = ["echo", "run", "hold", "park", "poll", "quiet", "close", "throw", "fill", "thread", "freeze", "die"]

const decodeLine = Schema.decodeResult(Schema.Uint8Array.pipe(Schema.decodeTo(
  Schema.Struct({ verb: Schema.Literals(VERBS), argument: Schema.String }),
  {
    decode: SchemaGetter.transform((bytes) => {
      const [verb, argument = ""] = Buffer.from(bytes).toString().split(" ")
      return { verb, argument }
    }),
    encode: SchemaGetter.forbidden(() => "Requests are only decoded")
  }
)))

/** `thaw` is shared memory: a frozen Processor sets it to 1, and goes on when it is 0 again. */
export default ({ thaw }) => ({
  decode: (frame) => {
    const decoded = decodeLine(frame)
    const { argument, verb } = decoded.success ?? {}
    if (verb === "freeze") {
      Atomics.store(thaw, 0, 1)
      Atomics.wait(thaw, 0, 1, 30_000)
    }
    if (!isMainThread && (verb === "die" || argument === "die")) process.exit(7)
    return decoded
  },
  joinsRun: (frame) => Buffer.from(frame.subarray(0, 4)).toString() === "run ",
  weigh: () => 1,
  wideBytesMax: 5_000_000,
  nameOf: ({ verb }) => verb,
  encode: ({ argument, verb }) => [
    verb === "fill" ? Buffer.alloc(Number(argument), "x") : Buffer.from(verb === "thread" ? String(threadId) : argument)
  ]
})
