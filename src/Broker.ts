/** The broker as a service of an Effect application. It serves for as long as its Layer is open. */
import type * as Config from "effect/Config"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BrokerLive, type Parts, type StartError, type Storage } from "./layers/BrokerLive.ts"
import { embedded, LocalClientLive } from "./layers/LocalClientLive.ts"
import type { Groundwork } from "./layers/standardLayers.ts"
import { openTestBroker } from "./layers/TestBrokerLive.ts"
import { withMiddleware } from "./layers/withMiddleware.ts"
import type { Overrides } from "./schema/CatalogChange.ts"
import type { PortAndDirectory, TestSetup } from "./schema/embedding/options.ts"
import { givenBy, SettingError, type SettingsInput } from "./schema/settings/BrokerSettings.ts"
import type { Acceptor } from "./services/Acceptor.ts"
import type { BrokerError } from "./services/BrokerError.ts"
import type { Catalog } from "./services/Catalog.ts"
import type { Handler } from "./services/Handler.ts"
import type { Embedded } from "./services/LocalClient.ts"
import type { LogStore } from "./services/LogStore.ts"
import type { Middleware } from "./services/Middleware.ts"
import type { Processor } from "./services/Processor.ts"
import type { Router } from "./services/Router.ts"
import { TestBroker } from "./services/TestBroker.ts"
import { configuredSettings } from "./settings/configuredSettings.ts"
import { resolvePlaceholders } from "./settings/resolvePlaceholders.ts"

/** Layers that stand in for those in `Layers`. Each is given the stage after it, and may need the host's services too. */
export interface Replacements {
  readonly acceptor?: Layer.Layer<Acceptor, unknown, unknown>
  readonly processor?: Layer.Layer<Processor, unknown, unknown>
  readonly handler?: Layer.Layer<Handler, unknown, unknown>
  readonly storage?: Layer.Layer<LogStore | Catalog, unknown, unknown>
}

export interface BrokerOptions<L extends Replacements = {}, R = never> extends PortAndDirectory {
  /** By Kafka's names, as in `server.properties`. */
  readonly settings?: SettingsInput | undefined
  readonly middleware?: Middleware<R> | undefined
  readonly layers?: L | undefined
}

interface Given {
  readonly acceptor: Processor | Handler
  readonly processor: Handler
  readonly handler: Router
  readonly storage: never
}

type ErrorOf<L> = { [K in keyof L]-?: Layer.Error<Extract<L[K], Layer.Any>> }[keyof L]
type NeedsOf<L> = {
  [K in keyof L]-?: Exclude<Layer.Services<Extract<L[K], Layer.Any>>, Groundwork | Given[K & keyof Given]>
}[keyof L]

/** What a replacement needs and how it fails pass through the wiring unseen. The public signatures put them back. */
const wiringOf = ({ layers, middleware }: BrokerOptions<Replacements, unknown>): [Storage | undefined, Parts] => [
  layers?.storage as Storage | undefined,
  { ...layers, router: middleware && withMiddleware(middleware) } as Parts
]

/** A broker that was meant for a cluster would otherwise serve alone, and keep its records where no other looks. */
const checkStorage = (given: Overrides, { layers }: BrokerOptions<Replacements, unknown>) =>
  layers?.storage !== undefined && "cluster.database.url" in given
    ? Effect.fail(new SettingError({ message: "Both layers.storage and cluster.database.url are set: remove one" }))
    : Effect.void

const layerOf = (given: Overrides, options: BrokerOptions<Replacements, unknown>): Layer.Layer<Broker, StartError> =>
  Layer.effect(
    Broker,
    Effect.gen(function*() {
      yield* checkStorage(given, options)
      const broker = BrokerLive(yield* resolvePlaceholders(given), ...wiringOf(options))
      return embedded(yield* Layer.build(Layer.provideMerge(Layer.fresh(LocalClientLive), broker)))
    })
  )

export class Broker extends Context.Service<Broker, Embedded>()("effect-broker/Broker") {
  /** A broker with the program's defaults: on disk in `./data`, at 127.0.0.1:9092. */
  static layer<L extends Replacements = {}, R = never>(
    options: BrokerOptions<L, R> = {}
  ): Layer.Layer<Broker, StartError | ErrorOf<L>, R | NeedsOf<L>> {
    return layerOf(givenBy(options), options)
  }

  /** Like `layer`, but Effect's `Config` has the last word on each setting: `KAFKA_NUM_PARTITIONS`, and so on. */
  static layerConfig<L extends Replacements = {}, R = never>(
    options: BrokerOptions<L, R> & { readonly prefix?: string } = {}
  ): Layer.Layer<Broker, StartError | Config.ConfigError | ErrorOf<L>, R | NeedsOf<L>> {
    return Layer.unwrap(Effect.map(
      configuredSettings(options.prefix ?? "KAFKA", givenBy(options)),
      (configured) => layerOf({ ...givenBy(options), ...configured }, options)
    ))
  }

  /** A broker in memory, on a free port, with every timer on the test's Clock, and the `TestBroker` that controls it. */
  static layerTest<L extends Replacements = {}, R = never>(
    options: BrokerOptions<L, R> & TestSetup = {}
  ): Layer.Layer<Broker | TestBroker, StartError | BrokerError | ErrorOf<L>, R | NeedsOf<L>> {
    return Layer.effectContext(Effect.map(
      Effect.andThen(
        checkStorage(givenBy(options), options),
        openTestBroker(givenBy(options), options, ...wiringOf(options))
      ),
      ({ broker, test }) => Context.make(Broker, broker).pipe(Context.add(TestBroker, test))
    ))
  }
}
