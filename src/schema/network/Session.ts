/** How a protocol learns who a client is. A session lives on the Processor, and answers some frames by itself. */
import type * as Effect from "effect/Effect"
import type * as Result from "effect/Result"
import type { Slice } from "../Slice.ts"

export interface SessionAnswer {
  /** The content of a frame for the client. */
  readonly content?: ReadonlyArray<Slice> | undefined
  /** Closes the connection, once that frame is written. */
  readonly closeReason?: string | undefined
}

export interface Session {
  /** Set once, when the client has shown who it is. Until then the client is a stranger. */
  readonly principal: string | undefined
  readonly strangerFrameBytesMax: number
  /** Whether the frame is the session's, and no request. Every frame of a stranger is. */
  claims(frame: Uint8Array): boolean
  /** The frame is valid only during the call. The connection is muted until the Effect ends. */
  answer(frame: Uint8Array): Effect.Effect<SessionAnswer>
}

export interface SessionLink {
  /** The client's certificate, in DER, if it has shown one that is trusted. */
  readonly certificate: Uint8Array | undefined
  readonly nowMs: () => number
  /** Asks `ProtocolModule.consult`, on the main thread. Both ways it carries plain data. */
  readonly ask: (question: unknown) => Effect.Effect<unknown>
}

/** Fails with the reason to close the connection. */
export type OpenSession = (link: SessionLink) => Result.Result<Session, string>
