/** What a test says to its broker, and gets back. It imports no Effect, so its types stand without that package. */
import type { KafkaError } from "../embedding/errorNames.ts"
import type { Position, TopicOptions } from "../embedding/options.ts"

/** Which occasions a fault strikes. What is left out matches anything. */
interface Occasions {
  readonly topic?: string
  /** How many to let pass first. */
  readonly skip?: number
  /** How many to strike. Without it, the fault lasts until it is cleared. */
  readonly times?: number
}

interface RequestFault extends Occasions {
  /** Such as "Produce", "Fetch", "Metadata" or "OffsetCommit". */
  readonly api?: string
  readonly clientId?: string
  /** Holds the answer back, or the dropping of the connection. */
  readonly delayMs?: number
}

export type Fault =
  /** The request is not carried out. With `topic`, the rest of it is. */
  | RequestFault & { readonly error: KafkaError }
  /** Closes the connection without an answer, before the request is carried out or after. */
  | RequestFault & { readonly drop: "before" | "after" }
  | RequestFault & { readonly delayMs: number }
  /** Writes fail. Without `topic`, so do offset commits and changes to topics. */
  | Occasions & { readonly diskFull: true }

export interface TestSetup {
  /** Topics to create before the broker is handed over. */
  readonly topics?: { readonly [name: string]: TopicOptions } | undefined
}

export interface SeedRecord {
  readonly key?: string | Uint8Array | null
  readonly value: string | Uint8Array | null
  readonly headers?: { readonly [name: string]: string | Uint8Array | null }
  /** By the key if it is left out, as Java and KafkaJS choose, and in turn if there is no key. */
  readonly partition?: number
  readonly timestamp?: number
}

export interface ReadRecord extends Position {
  readonly timestamp: number
  readonly key: string | null
  readonly value: string | null
  readonly headers: { readonly [name: string]: string | null }
}

export interface WaitOptions {
  /** In real time. 10,000 if it is left out. */
  readonly timeoutMs?: number
}

export interface ReadOptions extends WaitOptions {
  /** Waits until the topic holds at least this many records. */
  readonly count?: number
  /** How keys, values and headers are turned into text. "utf8" if it is left out. */
  readonly encoding?: "utf8" | "hex" | "base64"
}

export interface StableOptions extends WaitOptions {
  /** Waits for exactly this many members. */
  readonly members?: number
}

export interface LagOptions extends WaitOptions {
  /** If it is left out, the topics that the group subscribes to or has offsets in. */
  readonly topics?: ReadonlyArray<string>
}
