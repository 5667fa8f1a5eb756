import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scheduler from "effect/Scheduler"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"

const START_MS = Date.UTC(2030, 0)
/** More than this with the clock standing still is a loop that never waits. */
const TASKS_PER_INSTANT_MAX = 200_000

/**
 * Runs `program` on a TestClock and a scheduler of its own, so that nothing depends on Node's event loop. Tasks run in
 * order, and when none is left the clock jumps to the next timer. Waiting for anything real is an error.
 */
export const runInSimulatedTime = async (program) => {
  const tasks = new Set()
  const scheduler = new Scheduler.MixedScheduler("async", (task) => {
    const entry = { task }
    tasks.add(entry)
    return () => tasks.delete(entry)
  })
  const settle = async () => {
    let count = 0
    do {
      for (const entry of tasks) {
        if (++count > TASKS_PER_INSTANT_MAX) throw new Error("A fiber is spinning")
        tasks.delete(entry)
        entry.task()
      }
      // A Processor on the main thread posts its mail in microtasks, and one such mail may lead to another.
      await new Promise((resume) => queueMicrotask(() => process.nextTick(resume)))
    } while (tasks.size > 0)
  }
  const start = (effect) => Effect.runFork(effect, { scheduler })

  const scope = Scope.makeUnsafe()
  // The warning's timer is a real one.
  const making = start(Scope.provide(TestClock.make({ warningDelay: "1 day" }), scope))
  await settle()
  const clock = making.pollUnsafe().value
  start(clock.setTime(START_MS))
  await settle()

  const fiber = start(Effect.provideService(program, Clock.Clock, clock))
  for (await settle(); fiber.pollUnsafe() === undefined; await settle()) {
    const [next] = clock.stateUnsafe().sleeps
    if (next === undefined || next[0] === Infinity) throw new Error("Every fiber waits, and no timer is set")
    start(clock.setTime(next[0]))
  }
  await Effect.runPromise(Scope.close(scope, Exit.void))
  return Effect.runPromise(fiber.pollUnsafe())
}
