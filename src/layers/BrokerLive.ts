/** The whole broker. Each Layer is provided with those after it, so it opens after them and closes before them. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Overrides } from "../schema/CatalogChange.ts"
import { type BrokerSettings, resolveSettings, type SettingError } from "../schema/settings/BrokerSettings.ts"
import type { GroupCoordinator } from "../services/groups/GroupCoordinator.ts"
import type { Catalog } from "../services/log/Catalog.ts"
import type { LogStore } from "../services/log/LogStore.ts"
import type { StorageError } from "../services/log/StorageError.ts"
import type { Topics } from "../services/log/Topics.ts"
import type { Acceptor } from "../services/network/Acceptor.ts"
import type { Handler } from "../services/network/Handler.ts"
import type { Processor } from "../services/network/Processor.ts"
import type { ListenError } from "../services/network/Transport.ts"
import type { Settings } from "../services/Settings.ts"
import type { Supervision } from "../services/Supervision.ts"
import { GroupCoordinatorLive } from "./groups/GroupCoordinatorLive.ts"
import { KafkaNetwork } from "./KafkaNetwork.ts"
import { KafkaRouter } from "./KafkaRouter.ts"
import { TopicsLive } from "./log/TopicsLive.ts"
import { SettingsLive } from "./SettingsLive.ts"
import { BatchWorkLive } from "./storage/BatchWorkLive.ts"
import { DiskStorage } from "./storage/DiskStorage.ts"
import { LogUpkeep } from "./storage/LogUpkeep.ts"
import { MemoryStorage } from "./storage/MemoryStorage.ts"
import { SupervisionLive } from "./SupervisionLive.ts"

export type BrokerServices =
  | Acceptor
  | Processor
  | Handler
  | GroupCoordinator
  | Topics
  | Settings
  | Catalog
  | LogStore
  | Supervision
export type StartError = SettingError | StorageError | ListenError
export type Storage = Layer.Layer<LogStore | Catalog, StorageError, Supervision>

const storageOf = (settings: BrokerSettings): Storage => {
  const identity = settings["cluster.id"] === null ? {} : { clusterId: settings["cluster.id"] }
  return settings["log.storage"] === "memory"
    ? MemoryStorage({ ...identity, bytesMax: settings["log.memory.max.bytes"] })
    : DiskStorage({
      ...identity,
      directory: settings["log.dirs"],
      nodeId: settings["node.id"],
      sync: settings["log.sync.enable"],
      openFilesMax: settings["log.open.files.max"]
    })
}

/** `storage` stands in for the one that the settings describe. */
export const BrokerLive = (given: Overrides, storage?: Storage): Layer.Layer<BrokerServices, StartError> =>
  Layer.unwrap(
    Effect.map(
      Effect.fromResult(resolveSettings(given)),
      (settings) =>
        (KafkaNetwork as Layer.Layer<Acceptor | Processor | Handler, ListenError, Layer.Services<typeof KafkaNetwork>>)
          .pipe(
            Layer.provide(KafkaRouter),
            Layer.provideMerge(Layer.merge(GroupCoordinatorLive, LogUpkeep)),
            Layer.provide(BatchWorkLive),
            Layer.provideMerge(TopicsLive),
            Layer.provideMerge(SettingsLive(given)),
            Layer.provideMerge(storage ?? storageOf(settings)),
            Layer.provideMerge(SupervisionLive),
            // Two brokers in one program share nothing.
            Layer.fresh
          )
    )
  )
