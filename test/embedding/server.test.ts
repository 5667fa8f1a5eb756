import { expect, it } from "@effect/vitest"
import { Context, Effect, Latch, Layer, Logger } from "effect"
import { Server } from "../../src/effect.ts"
import { range } from "../log/support.ts"
import { until } from "../support/broker.ts"
import { framed, openSocket } from "../support/FrameSocket.ts"
import protocol from "./wordProtocol.js"

/** Yields a way to send a word on a new connection. The answer is "closed" if none comes. */
const serve = Effect.fnUntraced(function*(settings, handle) {
  const services = yield* Layer.build(
    Layer.provide(Server.layer(protocol, { port: 0, settings, handle }), Logger.layer([]))
  )
  return (word) =>
    Effect.map(openSocket(Context.get(services, Server).port), (connection) => {
      connection.socket.write(framed(word))
      return Effect.promise(() => connection.next().then(String, () => "closed"))
    })
})

it.live("decodes on each of the worker threads, and closes only the connection that is at fault", () =>
  Effect.gen(function*() {
    const send = yield* serve(
      { "num.network.threads": 2 },
      ({ threadId, word }) =>
        word === "fail" ? Effect.fail("no") : Effect.succeed(word === "odd" ? 1 : String(threadId))
    )
    const answers = yield* Effect.forEach(["no word", "fail", "odd", "a", "b"], (word) => Effect.flatten(send(word)))
    expect(answers.slice(0, 3)).toEqual(["closed", "closed", "closed"])
    expect(new Set(answers.slice(3).map(Number).filter((threadId) => threadId > 0)).size).toBe(2)
  }))

it.live("closes the connection of a handler that is interrupted from within, and keeps its Handler", () =>
  Effect.gen(function*() {
    const answers = { now: Effect.interrupt, later: Server.later(Effect.interrupt), a: Effect.succeed("a") }
    const send = yield* serve({ "num.network.threads": 0, "num.io.threads": 1 }, ({ word }) => answers[word])
    expect(yield* Effect.forEach(["now", "later", "a"], (word) => Effect.flatten(send(word))))
      .toEqual(["closed", "closed", "a"])
  }))

it.live("outlives a response that cannot cross threads", () =>
  Effect.gen(function*() {
    const send = yield* serve(
      { "num.network.threads": 1 },
      ({ word }) => Effect.succeed(word === "a" ? word : () => {})
    )
    expect(yield* Effect.forEach(["function", "a"], (word) => Effect.flatten(send(word)))).toEqual(["closed", "a"])
  }))

it.live("handles no more at once than it has Handlers, apart from what answers later", () =>
  Effect.gen(function*() {
    const gate = yield* Latch.make()
    const begun = []
    const send = yield* serve(
      { "num.network.threads": 0, "num.io.threads": 2, "queued.max.requests": 2 },
      ({ word }) => {
        begun.push(word)
        const answer = Effect.as(gate.await, word)
        return word === "later" ? Server.later(answer) : answer
      }
    )
    const words = [...range(5).map(() => "later"), ...range(20).map(String)]
    const answers = yield* Effect.forEach(words, send)
    yield* until(() => begun.length >= 7)
    expect(begun).toEqual(words.slice(0, 7))
    yield* gate.open
    expect(yield* Effect.all(answers)).toEqual(words)
  }))
