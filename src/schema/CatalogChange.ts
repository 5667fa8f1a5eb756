/** What the Catalog records. These are stored, so a change to them is a change of format. */
import * as Schema from "effect/Schema"

/** Settings as they were given, by Kafka's names. */
const Overrides = Schema.Record(Schema.String, Schema.String)
export type Overrides = typeof Overrides.Type

export const Topic = Schema.Struct({
  name: Schema.String,
  id: Schema.String,
  partitionCount: Schema.Int,
  overrides: Overrides
})
export type Topic = typeof Topic.Type

export const CatalogChange = Schema.Union([
  /** Creates the topic, or replaces the one with its id. */
  Schema.TaggedStruct("PutTopic", { topic: Topic }),
  Schema.TaggedStruct("DeleteTopic", { id: Schema.String }),
  /** Replaces the settings of something other than a topic. Empty settings remove the entry. */
  Schema.TaggedStruct("PutOverrides", { resource: Schema.String, overrides: Overrides }),
  /** Every producer id below `upTo` may have been handed out. */
  Schema.TaggedStruct("ReserveProducerIds", { upTo: Schema.Int })
])
export type CatalogChange = typeof CatalogChange.Type
