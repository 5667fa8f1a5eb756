/** The parts of a broker that an application may wrap or replace, each as the settings describe it. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { type BrokerSettings, defaultBrokerSettings } from "../schema/settings/BrokerSettings.ts"
import { Startup } from "../services/embedding/Startup.ts"
import { Catalog } from "../services/log/Catalog.ts"
import type { LogStore } from "../services/log/LogStore.ts"
import type { StorageError } from "../services/log/StorageError.ts"
import type { Acceptor } from "../services/network/Acceptor.ts"
import type { Handler } from "../services/network/Handler.ts"
import type { Processor } from "../services/network/Processor.ts"
import type { Router } from "../services/network/Router.ts"
import type { ListenError } from "../services/network/Transport.ts"
import type { Supervision } from "../services/Supervision.ts"
import { warnIfExposed } from "./authentication/warnIfExposed.ts"
import { clusterStorageOf } from "./cluster/clusterStorageOf.ts"
import { AcceptorLive } from "./network/AcceptorLive.ts"
import { HandlerLive } from "./network/HandlerLive.ts"
import { ProcessorLive } from "./network/ProcessorLive.ts"
import { TcpTransport } from "./network/TcpTransport.ts"
import { kafkaProtocolOf, networkOptionsOf } from "./networkSettings.ts"
import { DiskStorage } from "./storage/DiskStorage.ts"
import { MemoryStorage } from "./storage/MemoryStorage.ts"

/** What every part is given. */
export type Groundwork = Startup | Supervision
export type Storage = Layer.Layer<LogStore | Catalog, StorageError, Groundwork>

const bySettings = <A, E, R>(
  make: (settings: BrokerSettings) => Layer.Layer<A, E, R>
): Layer.Layer<A, E, R | Startup> => Layer.unwrap(Effect.map(Startup, make))

export const acceptor: Layer.Layer<Acceptor, ListenError, Processor | Groundwork> = bySettings((settings) =>
  AcceptorLive(networkOptionsOf(settings)).pipe(Layer.provide(TcpTransport), Layer.tap(() => warnIfExposed(settings)))
)

/** Every part but the storage is built above the Catalog, though its type, which hosts rely on, does not ask for it. */
const credentialsOf = Effect.fnUntraced(function*(settings: BrokerSettings) {
  if (settings["sasl.first.user"] === null && !settings["listeners"].some(({ sasl }) => sasl)) return undefined
  const { openCredentials } = yield* Effect.promise(() => import("./authentication/credentials.ts"))
  return yield* openCredentials(settings, Option.getOrThrow(yield* Effect.serviceOption(Catalog)))
})

export const processor: Layer.Layer<Processor, never, Handler | Groundwork> = bySettings((settings) =>
  credentialsOf(settings).pipe(
    Effect.map((consult) => ProcessorLive({ ...kafkaProtocolOf(settings), consult }, networkOptionsOf(settings))),
    Layer.unwrap,
    Layer.provide(TcpTransport)
  )
)

export const handler: Layer.Layer<Handler, never, Router | Groundwork> = bySettings((settings) =>
  HandlerLive(networkOptionsOf(settings))
)

const identityOf = (settings: BrokerSettings): { readonly clusterId?: string } =>
  settings["cluster.id"] === null ? {} : { clusterId: settings["cluster.id"] }

export const memoryStorage: Storage = bySettings((settings) =>
  MemoryStorage({ ...identityOf(settings), bytesMax: settings["log.memory.max.bytes"] }).pipe(
    Layer.tap(() =>
      settings["log.storage"] === "disk" && settings["log.dirs"] !== defaultBrokerSettings["log.dirs"]
        ? Effect.logWarning("The settings name a data folder, but layers.storage keeps the records in memory")
        : Effect.void
    )
  )
)

export const diskStorage: Storage = bySettings((settings) =>
  DiskStorage({
    ...identityOf(settings),
    directory: settings["log.dirs"],
    nodeId: settings["node.id"],
    sync: settings["log.sync.enable"],
    openFilesMax: settings["log.open.files.max"]
  })
)

export const storage: Storage = bySettings((settings): Storage => {
  const databaseUrl = settings["cluster.database.url"]
  if (databaseUrl !== null) return clusterStorageOf(settings, databaseUrl)
  return settings["log.storage"] === "memory" ? memoryStorage : diskStorage
})
