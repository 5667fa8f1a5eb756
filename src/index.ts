/**
 * All that the package promises to a program that does not use Effect. It is bundled with its own copy, and no type
 * that it exports mentions one.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import { openTestBroker } from "./layers/TestBrokerLive.ts"
import { StartInput } from "./schema/embedding/inputs.ts"
import type { InjectedFault, RunningBroker, StartOptions } from "./schema/embedding/options.ts"
import { givenBy } from "./schema/settings/BrokerSettings.ts"
import { checked } from "./testing/helpers.ts"

export type { Fault, Position, ReadRecord, SeedRecord } from "./schema/embedding/options.ts"
export type { InjectedFault, RunningBroker, StartOptions }

/** KafkaJS leaves a group, or joins it again, only once its long poll has ended, which by default takes five seconds. */
const SHORT_POLLS = { "fetch.max.wait.ms": "25" }

const logTo = (log: StartOptions["log"]) => <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  effect.pipe(
    Effect.provideService(References.CurrentLoggers, new Set([Logger.map(Logger.formatLogFmt, log ?? console.error)])),
    Effect.provideService(References.MinimumLogLevel, log === undefined ? "Error" : "Info")
  )

/** Starts a broker in this process: by default in memory, on a free port. */
export const startBroker = async (options: StartOptions = {}): Promise<RunningBroker> => {
  const run = <A, E>(effect: Effect.Effect<A, E>): Promise<A> => Effect.runPromise(logTo(options.log)(effect))
  const scope = Scope.makeUnsafe()
  const close = (): Promise<void> => run(Scope.close(scope, Exit.void))
  await Effect.runPromise(checked("options", StartInput, options))
  const { broker, test } = await run(
    openTestBroker({ ...SHORT_POLLS, ...givenBy(options) }, options).pipe(
      Scope.provide(scope),
      Effect.onError(() => Scope.close(scope, Exit.void))
    )
  )
  return {
    bootstrap: broker.bootstrap,
    httpUrl: broker.httpUrl,
    createTopic: (name, topicOptions) => run(test.createTopic(name, topicOptions)),
    seed: (topic, records) => run(test.seed(topic, records)),
    read: (topic, readOptions) => run(test.read(topic, readOptions)),
    waitForStable: (group, waitOptions) => run(test.waitForStable(group, waitOptions)),
    waitForNoLag: (group, waitOptions) => run(test.waitForNoLag(group, waitOptions)),
    inject: async (fault) => {
      const { clear, hits } = await run(test.inject(fault))
      return {
        get hits() {
          return Effect.runSync(hits)
        },
        clear: () => Effect.runSync(clear)
      }
    },
    skipTime: (duration) => run(test.skipTime(duration)),
    stop: () => run(test.stop),
    restart: () => run(test.restart),
    close,
    [Symbol.asyncDispose]: close
  }
}
