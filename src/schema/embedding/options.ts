/** What a program says when it starts a broker or makes a topic. It imports nothing, so it needs no Effect to be read. */

/** By Kafka's names, such as `"num.partitions"` or `"retention.ms"`. */
export type PlainSettings = { readonly [name: string]: string | number | boolean | undefined }

export interface Placement {
  /** The port on 127.0.0.1, or 0 for a free one. For another address, give the `listeners` setting. */
  readonly port?: number | undefined
  /** Keeps the data on disk, in this folder. */
  readonly directory?: string | undefined
}

export interface TopicOptions {
  /** The broker's `num.partitions` if it is left out. */
  readonly partitions?: number | undefined
  readonly settings?: PlainSettings | undefined
}

/** Where a record stands in its topic. */
export interface Position {
  readonly partition: number
  readonly offset: number
}
