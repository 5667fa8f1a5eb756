/** The internal topic that holds every group's offsets and members. */
import { type InternalTopic, internalTopic } from "../coordinators/internalTopic.ts"
import type { BrokerSettings } from "../settings/BrokerSettings.ts"

export const OFFSETS_TOPIC = "__consumer_offsets"

export const offsetsTopic = (settings: BrokerSettings): InternalTopic =>
  internalTopic(OFFSETS_TOPIC, settings["offsets.topic.num.partitions"], settings["offsets.topic.segment.bytes"])
