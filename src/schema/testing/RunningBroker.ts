/// <reference lib="esnext.disposable" preserve="true" />
/** The broker of `startBroker`, with promises. */
import type { Placement, PlainSettings, Position, TopicOptions } from "../embedding/options.ts"
import type { Fault, LagOptions, ReadOptions, ReadRecord, SeedRecord, StableOptions, TestSetup } from "./plain.ts"

export interface StartOptions extends Placement, TestSetup {
  readonly settings?: PlainSettings | undefined
  /** Takes every line of the broker's log. Without it, only errors are printed. */
  readonly log?: ((line: string) => void) | undefined
}

export interface InjectedFault {
  /** How often it has struck. */
  readonly hits: number
  readonly clear: () => void
}

type Unit = "milli" | "second" | "minute" | "hour" | "day" | "week"
/** Milliseconds, or such as "8 days". */
export type TimeSpan = number | `${number} ${Unit}${"" | "s"}`

export interface RunningBroker extends AsyncDisposable {
  /** The `host:port` for a client. It stays the same across restarts. */
  readonly bootstrap: string
  /** Where health, metrics and the console are served, if the `http.port` setting is given. */
  readonly httpUrl: string | undefined
  /** Fails if there is a topic of that name already. */
  readonly createTopic: (name: string, options?: TopicOptions) => Promise<void>
  /** Writes records, and creates the topic if it must. A bare string is a value with no key. */
  readonly seed: (topic: string, records: ReadonlyArray<string | SeedRecord>) => Promise<ReadonlyArray<Position>>
  /** Every record of the topic, by partition and then by offset. */
  readonly read: (topic: string, options?: ReadOptions) => Promise<Array<ReadRecord>>
  /** Waits until every member of the group has its partitions. */
  readonly waitForStable: (group: string, options?: StableOptions) => Promise<void>
  /** Waits until the group has committed the end of every partition. */
  readonly waitForNoLag: (group: string, options?: LagOptions) => Promise<void>
  readonly inject: (fault: Fault) => Promise<InjectedFault>
  /** Ages records and offsets, and returns once retention and compaction have run. No session or connection ages. */
  readonly skipTime: (duration: TimeSpan) => Promise<void>
  /** Closes the port and every connection, and keeps the data for `restart`. */
  readonly stop: () => Promise<void>
  /** Stops, if it has not, and starts on the same port with the same data. */
  readonly restart: () => Promise<void>
  /** Ends it for good. It may be called again. */
  readonly close: () => Promise<void>
}
