import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Changes, subscribe } from "../../src/runtime/changes.ts"

it.effect.each([true, false])(
  "a subscription ends with its Scope (the source heeds the signal: %s)",
  (heeds) =>
    Effect.gen(function*() {
      const [changes, heard] = [new Changes(), []]
      let calls = 0
      const source = {
        onChange: (listener, signal) =>
          changes.onChange((change) => (calls++, listener(change)), heeds ? signal : undefined)
      }
      yield* subscribe(changes, (change) => heard.push(["outer", change]))
      yield* Effect.scoped(
        Effect.map(subscribe(source, (change) => heard.push(["inner", change])), () => changes.publish(1))
      )
      changes.publish(2)
      expect([heard, calls]).toEqual([[["outer", 1], ["inner", 1], ["outer", 2]], heeds ? 1 : 2])
    })
)
