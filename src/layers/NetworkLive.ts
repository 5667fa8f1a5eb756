/** The three stages, joined. Layers close in reverse: the Acceptors stop, the Processors drain, and the Handlers stop. */
import * as Layer from "effect/Layer"
import type { NetworkOptions } from "../schema/network/Limits.ts"
import type { ProtocolModule } from "../schema/network/Protocol.ts"
import type { Acceptor } from "../services/Acceptor.ts"
import type { Handler } from "../services/Handler.ts"
import type { Processor } from "../services/Processor.ts"
import type { Router } from "../services/Router.ts"
import type { Supervision } from "../services/Supervision.ts"
import type { ListenError } from "../services/Transport.ts"
import { AcceptorLive } from "./AcceptorLive.ts"
import { HandlerLive } from "./HandlerLive.ts"
import { ProcessorLive } from "./ProcessorLive.ts"
import { TcpTransport } from "./TcpTransport.ts"

export const NetworkLive = (
  protocol: ProtocolModule,
  options: NetworkOptions
): Layer.Layer<Acceptor | Processor | Handler, ListenError, Router | Supervision> =>
  AcceptorLive(options).pipe(
    Layer.provideMerge(ProcessorLive(protocol, options)),
    Layer.provideMerge(HandlerLive(options)),
    Layer.provide(TcpTransport)
  )
