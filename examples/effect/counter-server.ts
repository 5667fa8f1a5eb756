/** Serves that protocol on the broker's Acceptor, Processors and Handlers, and asks it twice. */
import { Console, Effect, Layer, Ref } from "effect"
import { Server } from "effect-broker/effect"
import { connect } from "node:net"
import { buffer } from "node:stream/consumers"
import protocol from "./counter-protocol.js"

const CounterLive = Layer.unwrap(Effect.map(Ref.make(0), (counter) =>
  Server.layer(protocol, {
    port: 0,
    settings: { "num.network.threads": 2 },
    handle: ({ add }) => Effect.map(Ref.updateAndGet(counter, (total) => total + add), (total) => ({ total }))
  })))

const ask = async (port: number, request: string) => {
  const length = Buffer.alloc(4)
  length.writeInt32BE(Buffer.byteLength(request))
  const reply = await buffer(connect(port, "127.0.0.1").end(Buffer.concat([length, Buffer.from(request)])))
  return reply.toString("utf8", length.length)
}

const program = Effect.gen(function*() {
  const { port } = yield* Server
  yield* Console.log(yield* Effect.promise(() => ask(port, `{"add":2}`)))
  yield* Console.log(yield* Effect.promise(() => ask(port, `{"add":3}`)))
})

await program.pipe(Effect.provide(CounterLive), Effect.runPromise)
