/** A broker that a test can stop, and start again on the ports that it first got. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Overrides } from "../../schema/CatalogChange.ts"
import { formatAddress } from "../../schema/settings/listeners.ts"
import { type BrokerError, brokerStopped } from "../../services/embedding/BrokerError.ts"
import { Acceptor } from "../../services/network/Acceptor.ts"
import { HttpPort } from "../../services/observability/HttpPort.ts"

type Listening = Acceptor | HttpPort

export interface Restartable<A, E> {
  readonly running: Effect.Effect<Context.Context<A>, BrokerError>
  readonly stop: Effect.Effect<void>
  readonly restart: Effect.Effect<void, E | BrokerError>
}

const boundPorts = (services: Context.Context<Listening>): Overrides => {
  const { addresses } = Context.get(services, Acceptor)
  const { url } = Context.get(services, HttpPort)
  return {
    "listeners": addresses.map(({ host, listener, port }) => formatAddress({ name: listener, host, port })).join(","),
    ...url !== undefined && { "http.port": new URL(url).port }
  }
}

/** It is running when this returns. `layerOn` is given the settings that pin the ports. */
export const restartable = Effect.fnUntraced(function*<A, E>(
  layerOn: (ports: Overrides) => Layer.Layer<A | Listening, E>
): Effect.fn.Return<Restartable<A | Listening, E>, E, Scope.Scope> {
  const context = yield* Effect.context<never>()
  const turn = yield* Semaphore.make(1)
  let current: { readonly scope: Scope.Closeable; readonly services: Context.Context<A | Listening> } | undefined
  let ports: Overrides = {}
  let isClosed = false

  const start = Effect.gen(function*() {
    const scope = yield* Scope.make()
    const services = yield* Layer.buildWithScope(Layer.fresh(layerOn(ports)), scope).pipe(
      Effect.interruptible,
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
      // Each start has the services of the first, whoever asks for it.
      Effect.updateContext<never, never>(() => context)
    )
    current = { scope, services }
    ports = boundPorts(services)
  })

  const stop = Effect.suspend(() => {
    const stopping = current
    current = undefined
    return stopping === undefined ? Effect.void : Scope.close(stopping.scope, Exit.void)
  })
  const alone = <X>(change: Effect.Effect<void, X>): Effect.Effect<void, X> =>
    turn.withPermit(Effect.uninterruptible(change))

  yield* Effect.addFinalizer(() => alone(Effect.andThen(Effect.sync(() => isClosed = true), stop)))
  yield* alone(start)
  return {
    running: Effect.suspend(() =>
      current === undefined ? Effect.fail(brokerStopped()) : Effect.succeed(current.services)
    ),
    stop: alone(stop),
    restart: alone(
      Effect.suspend((): Effect.Effect<void, E | BrokerError> =>
        isClosed ? Effect.fail(brokerStopped()) : Effect.andThen(stop, start)
      )
    )
  }
})
