/**
 * Decides which of a Processor's connections has its frame decoded and forwarded next. The requestQueue serves in order,
 * so whoever could fill it waits here, in a line of its own that advances only as Handlers take what it has sent. A
 * client that asks for one small thing at a time then finds the requestQueue short, whatever the others do.
 */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { type FromProcessor, GATHERED_BYTES_MAX, type Requests } from "../schema/network/Mail.ts"

/** `Bulk` is for clients that pipeline or send large batches, and `Wide` for requests that take long by themselves. */
export type ForwardingLine = "Prompt" | "Bulk" | "Wide"

/** Requests go at the end of a turn, or once this much has gathered: then the Handlers work while this thread reads on. */
const GATHERED_MAX = { connections: 8, bytes: GATHERED_BYTES_MAX }
/** The bulk line sends so much in a turn, and has two such rounds in the requestQueue at most. */
export const BULK_ROUND_MAX = { runs: 8, credits: 128 }

interface Sender {
  takeRun(): { readonly mail: Requests; readonly buffer: Buffer } | void
}

interface Forwarder {
  /** For a connection that has a whole frame, among `bytes` in all. Each is in one line at most. */
  readonly enqueue: (sender: Sender, line: ForwardingLine, bytes: number) => void
  onTaken(credits: number): void
  readonly loop: Effect.Effect<never>
}

export const makeForwarder = Effect.fnUntraced(function*(
  post: (mail: FromProcessor, frames: Buffer) => void,
  creditsMax: number
): Effect.fn.Return<Forwarder> {
  const lines: Record<ForwardingLine, Queue.Queue<Sender>> = {
    Prompt: yield* Queue.unbounded<Sender>(),
    Bulk: yield* Queue.unbounded<Sender>(),
    Wide: yield* Queue.unbounded<Sender>()
  }
  /** One for each line at most. */
  const waiters: Array<() => void> = []
  // Both only grow. Handlers take runs in order, so the second also tells which runs they have taken.
  let spentCredits = 0
  let takenCredits = 0
  let gatheredBytes = 0

  /** It looks and begins to wait in one step: between two, its fiber may yield and miss the last credits. */
  const untilTaken = (credits: number): Effect.Effect<void> =>
    takenCredits >= credits ? Effect.void : Effect.callback((resume) => {
      const look = (): void => takenCredits >= credits ? resume(Effect.void) : void waiters.push(look)
      look()
    })

  /** Yields the credits of the run. While the requestQueue is full it suspends, and other fibers go on writing responses. */
  const forward = (sender: Sender): Effect.Effect<number> => {
    gatheredBytes = 0
    const run = sender.takeRun()
    if (run === undefined) return Effect.succeed(0)
    spentCredits += run.mail.credits
    return Effect.map(untilTaken(spentCredits - creditsMax), () => {
      post(run.mail, run.buffer)
      return run.mail.credits
    })
  }

  const prompt = Effect.gen(function*() {
    while (true) for (const sender of yield* Queue.takeAll(lines.Prompt)) yield* forward(sender)
  })

  const bulk = Effect.gen(function*() {
    for (let lastRoundsEnd = 0;;) {
      for (let runs = 0, credits = 0; runs < BULK_ROUND_MAX.runs && credits < BULK_ROUND_MAX.credits; runs++) {
        credits += yield* forward(yield* Queue.take(lines.Bulk))
      }
      const roundsEnd = spentCredits
      // Node reads mail for as long as more comes. Without this, pipelined frames and their answers keep sockets unread.
      yield* Effect.yieldNow
      yield* untilTaken(lastRoundsEnd)
      lastRoundsEnd = roundsEnd
    }
  })

  const wide = Effect.gen(function*() {
    while (true) {
      yield* forward(yield* Queue.take(lines.Wide))
      yield* untilTaken(spentCredits)
      yield* Effect.yieldNow
    }
  })

  return {
    enqueue: (sender, line, bytes) => {
      const queue = lines[line]
      Queue.offerUnsafe(queue, sender)
      gatheredBytes += bytes
      const isEnough = Queue.sizeUnsafe(queue) >= GATHERED_MAX.connections || gatheredBytes >= GATHERED_MAX.bytes
      if (isEnough) Queue.flushUnsafe(queue)
    },
    onTaken: (credits) => {
      takenCredits += credits
      for (const look of waiters.splice(0)) look()
    },
    loop: Effect.raceAllFirst([prompt, bulk, wide])
  }
})
