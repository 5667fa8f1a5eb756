/** What the main thread keeps of a connection that a Processor owns. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Admitted } from "../../services/network/Processor.ts"
import { ANONYMOUS, type Client } from "../../services/network/Router.ts"

export class RemoteClient {
  client: Client
  readonly #release: Effect.Effect<void>
  /** Undefined once it has hung up. */
  #hangUpListeners: Array<() => void> | undefined = []
  #runScope: Scope.Closeable | undefined

  constructor({ incoming, release }: Admitted) {
    this.#release = release
    this.client = {
      ...incoming.peer,
      principal: ANONYMOUS,
      onHangUp: (listener) =>
        this.#hangUpListeners === undefined ? listener() : void this.#hangUpListeners.push(listener)
    }
  }

  identify(principal: string): void {
    this.client = { ...this.client, principal }
  }

  /** The Scope of the run before is closed by now, or never held anything. */
  beginRun(): Scope.Closeable {
    return this.#runScope = Scope.makeUnsafe()
  }

  endRun(): Effect.Effect<void> {
    return this.#runScope === undefined ? Effect.void : Scope.close(this.#runScope, Exit.void)
  }

  hangUp(): void {
    const listeners = this.#hangUpListeners ?? []
    this.#hangUpListeners = undefined
    for (const listener of listeners) listener()
  }

  close(): Effect.Effect<void> {
    this.hangUp()
    return Effect.andThen(this.#release, this.endRun())
  }
}
