/** All that the package promises to an Effect application. It uses the application's own copy of `effect`. */
import { acceptor, diskStorage, handler, memoryStorage, processor } from "./layers/standardLayers.ts"

export { Broker, type BrokerOptions } from "./Broker.ts"
export type { Fault, ReadRecord } from "./schema/testing/plain.ts"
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

// What the exports above yield and need. An application that emits declarations must be able to name these.
export type { StartError } from "./layers/BrokerLive.ts"
export type { Groundwork, Storage } from "./layers/standardLayers.ts"
export type { Position } from "./schema/embedding/options.ts"
export type { SettingError } from "./schema/settings/SettingError.ts"
export type { Later, ServerProtocol } from "./Server.ts"
export type { Embedded } from "./services/embedding/Embedded.ts"
export type { Router } from "./services/network/Router.ts"
export type { ListenError } from "./services/network/Transport.ts"
export type { InjectedFault } from "./services/testing/TestBroker.ts"

/** The standard parts, to wrap and to give back to `Broker.layer` as `layers`. They follow the broker's settings. */
export const Layers = { acceptor, processor, handler, memoryStorage, diskStorage } as const
