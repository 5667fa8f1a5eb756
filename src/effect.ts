/** All that the package promises to an Effect application. It uses the application's own copy of `effect`. */
import { acceptor, diskStorage, handler, memoryStorage, processor } from "./layers/standardLayers.ts"

export { Broker, type BrokerOptions } from "./Broker.ts"
export type { Fault } from "./schema/testing/plain.ts"
export { Server } from "./Server.ts"
export { BrokerError } from "./services/embedding/BrokerError.ts"
export type { Middleware } from "./services/embedding/Middleware.ts"
export { Catalog } from "./services/log/Catalog.ts"
export { LogStore } from "./services/log/LogStore.ts"
export { StorageError } from "./services/log/StorageError.ts"
export { Acceptor } from "./services/network/Acceptor.ts"
export { Handler } from "./services/network/Handler.ts"
export { Processor } from "./services/network/Processor.ts"
export { TestBroker } from "./services/testing/TestBroker.ts"
export { DecodeError, type Message, Topic } from "./Topic.ts"

/** The standard parts, to wrap and to give back to `Broker.layer` as `layers`. They follow the broker's settings. */
export const Layers = { acceptor, processor, handler, memoryStorage, diskStorage } as const
