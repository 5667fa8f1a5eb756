/** The things that have settings, behind one face for the APIs that describe and alter them. */
import * as Effect from "effect/Effect"
import { ID_LENGTH_MAX } from "../../core/groups/limits.ts"
import type { Overrides } from "../../schema/CatalogChange.ts"
import { brokerTable, isDynamicKey } from "../../schema/settings/brokerTable.ts"
import { groupTable } from "../../schema/settings/GroupSettings.ts"
import type { Table } from "../../schema/settings/Setting.ts"
import { topicTable } from "../../schema/settings/TopicSettings.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { type ChangeOptions, type LiveTopic, Topics } from "../../services/log/Topics.ts"
import { type Reach, Settings } from "../../services/Settings.ts"
import {
  describeBrokerSettings,
  describeClusterSettings,
  describeGroupSettings,
  describeTopicSettings,
  type Description
} from "./describeSettings.ts"
import { findTopic } from "./lookup.ts"

export const ResourceType = { Topic: 2, Broker: 4, BrokerLogger: 8, ClientMetrics: 16, Group: 32 } as const

export interface ResourceName {
  readonly resourceType: number
  readonly resourceName: string
}

export const identityOf = ({ resourceName, resourceType }: ResourceName): string => `${resourceType}/${resourceName}`

export interface Resource {
  readonly table: Table
  readonly describe: () => ReadonlyArray<Description>
  /** `decide` sees the overrides with no other change under way. What it yields is checked, stored and put in force. */
  readonly alter: (
    decide: (current: Overrides) => Effect.Effect<Overrides, Refusal>,
    options: ChangeOptions
  ) => Effect.Effect<void, Refusal>
}

export type FindResource = (name: ResourceName) => Effect.Effect<Resource, Refusal>

export const invalidRequest = (message: string): Effect.Effect<never, Refusal> =>
  Effect.fail(refusal(ErrorCode.InvalidRequest, message))

const onlyDynamic = (overrides: Overrides): Effect.Effect<Overrides, Refusal> => {
  const fixed = Object.keys(overrides).filter((key) => !isDynamicKey(key))
  if (fixed.length === 0) return Effect.succeed(overrides)
  return invalidRequest(`Cannot update these configs dynamically: [${fixed.join(", ")}]`)
}

export const resources: Effect.Effect<FindResource, never, Settings | Topics> = Effect.gen(function*() {
  const topics = yield* Topics
  const settings = yield* Settings

  const topicResource = (topic: LiveTopic): Resource => ({
    table: topicTable,
    describe: () => describeTopicSettings(settings, topic.overrides),
    alter: (decide, options) =>
      topics.update(topic, (current) => Effect.map(decide(current.overrides), (overrides) => ({ overrides })), options)
  })

  const brokerResource = (reach: Reach): Resource => ({
    table: brokerTable,
    describe: () => reach === "broker" ? describeBrokerSettings(settings) : describeClusterSettings(settings),
    alter: (decide, options) =>
      settings.update(reach, (current) => Effect.flatMap(decide(current), onlyDynamic), options)
  })

  const groupResource = (reach: Reach): Resource => ({
    table: groupTable(settings.current),
    describe: () => describeGroupSettings(settings, settings.overrides(reach)),
    alter: (decide, options) => settings.update(reach, decide, options)
  })

  return ({ resourceName, resourceType }) => {
    const nodeId = settings.current["node.id"]
    switch (resourceType) {
      case ResourceType.Topic:
        return Effect.map(findTopic(topics, resourceName), topicResource)
      case ResourceType.Broker:
        if (resourceName === "") return Effect.succeed(brokerResource("cluster"))
        if (resourceName === String(nodeId)) return Effect.succeed(brokerResource("broker"))
        return invalidRequest(`Unexpected broker id, expected ${nodeId} or empty string, but received ${resourceName}`)
      case ResourceType.Group:
        if (resourceName !== "" && resourceName.length <= ID_LENGTH_MAX) {
          return Effect.succeed(groupResource(`group/${resourceName}`))
        }
        return invalidRequest(`A group's id must have from 1 to ${ID_LENGTH_MAX} characters`)
      default:
        return invalidRequest(
          `Only topics, brokers and groups have settings here, not resources of type ${resourceType}`
        )
    }
  }
})
