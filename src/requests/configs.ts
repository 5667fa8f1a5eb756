/**
 * What the APIs about settings share. A setting is described by its value, its source and the values that it outranks.
 * Topics, brokers and groups are each a `Resource`, which is described, altered and guarded in one way.
 */
import * as Effect from "effect/Effect"
import { isEmptyRecord } from "effect/Record"
import { ID_LENGTH_MAX } from "../groups/state/Group.ts"
import { inTurns, pace } from "../runtime/turns.ts"
import type { Overrides } from "../schema/CatalogChange.ts"
import type {
  AlterConfigs,
  alterConfigsResponse,
  DescribeConfigs,
  IncrementalAlterConfigs
} from "../schema/messages/cluster.ts"
import type { BrokerSettings } from "../schema/settings/BrokerSettings.ts"
import { brokerTable, isBrokerKey, isDynamicKey, SPELLINGS } from "../schema/settings/brokerTable.ts"
import { groupTable } from "../schema/settings/GroupSettings.ts"
import { shownValue } from "../schema/settings/review.ts"
import { canonicalText, LONG_MAX, type Setting, type Table, type ValueType } from "../schema/settings/Setting.ts"
import { topicTable } from "../schema/settings/TopicSettings.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import type { Encodable } from "../schema/wire/Field.ts"
import type { Rights } from "../security/state/Rights.ts"
import { type Reach, Settings } from "../services/Settings.ts"
import { type ChangeOptions, type LiveTopic, Topics } from "../services/Topics.ts"
import { DENIED, type Gate, type ListIn, type Verdict } from "./Guard.ts"
import { findTopic } from "./partitions.ts"
import { CHANGE_COST, outcomeOf } from "./refuse.ts"
import { repeatsAmong } from "./repeats.ts"

export const Source = { Topic: 1, Broker: 2, Cluster: 3, Given: 4, Default: 5, Group: 8 } as const

const TYPE_CODE: Record<ValueType, number> = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7, password: 9 }

interface Synonym {
  readonly name: string
  readonly value: string | null
  readonly source: number
}

export interface Description {
  readonly name: string
  readonly value: string | null
  readonly readOnly: boolean
  readonly configSource: number
  readonly isSensitive: boolean
  /** The value in force comes first. */
  readonly synonyms: ReadonlyArray<Synonym>
  readonly configType: number
}

const describe = (
  name: string,
  { type }: Setting<unknown>,
  synonyms: ReadonlyArray<Synonym>,
  otherwise: string | null
): Description => ({
  name,
  value: synonyms.at(0)?.value ?? otherwise,
  readOnly: false,
  configSource: synonyms.at(0)?.source ?? Source.Default,
  isSensitive: type === "password",
  synonyms,
  configType: TYPE_CODE[type]
})

const own = (name: string, declared: Setting<unknown>, overrides: Overrides, source: number): ReadonlyArray<Synonym> =>
  name in overrides ? [{ name, value: canonicalText(declared, overrides[name]), source }] : []

/** Every value that a broker setting has under any of its spellings, from the first under its own name on. */
const synonymsOf = (settings: Settings["Service"], key: keyof typeof brokerTable): ReadonlyArray<Synonym> => {
  const spellings = SPELLINGS.find((names) => names.includes(key)) ?? [key]
  const from = (source: number, textOf: (name: typeof key) => string | null | undefined) =>
    spellings.flatMap((name) => {
      const text = textOf(name) ?? null
      return text === null ? [] : [{ name, value: canonicalText(brokerTable[name], text), source }]
    })
  const all = [
    ...from(Source.Broker, (name) => settings.overrides("broker")[name]),
    ...from(Source.Cluster, (name) => settings.overrides("cluster")[name]),
    ...from(Source.Given, (name) => shownValue(settings.given, name)),
    ...from(Source.Default, (name) => brokerTable[name].defaultText)
  ]
  const first = all.findIndex(({ name }) => name === key)
  return first < 0 ? [] : all.slice(first)
}

const describeForTopic = (settings: Settings["Service"], name: string, overrides: Overrides): Description => {
  const declared = topicTable[name as keyof typeof topicTable]
  const overridden = own(name, declared, overrides, Source.Topic)
  const { defaultText, inherits } = declared
  if (inherits === undefined) return describe(name, declared, overridden, defaultText)
  // A default given in hours or minutes is no synonym of the topic's setting, yet it decides the value.
  const inherited = settings.current[inherits] === Number(LONG_MAX) ? LONG_MAX : String(settings.current[inherits])
  return describe(name, declared, [...overridden, ...synonymsOf(settings, inherits)], inherited)
}

/** By the broker's settings, which are replaced whenever they change. */
const inheritedBy = new WeakMap<BrokerSettings, ReadonlyArray<Description>>()

/** What a topic with these overrides has. They must be valid. All topics share the descriptions of what they inherit. */
export const describeTopicSettings = (
  settings: Settings["Service"],
  overrides: Overrides
): ReadonlyArray<Description> => {
  const inherited = inheritedBy.get(settings.current)
    ?? Object.keys(topicTable).map((name) => describeForTopic(settings, name, {}))
  inheritedBy.set(settings.current, inherited)
  return isEmptyRecord(overrides)
    ? inherited
    : inherited.map((each) => each.name in overrides ? describeForTopic(settings, each.name, overrides) : each)
}

const describeBrokerSettings = (settings: Settings["Service"]): ReadonlyArray<Description> =>
  Object.keys(brokerTable).filter(isBrokerKey).map((name) => ({
    ...describe(name, brokerTable[name], synonymsOf(settings, name), null),
    readOnly: !isDynamicKey(name)
  }))

/** Only the defaults that have been set for every broker. */
const describeClusterSettings = (settings: Settings["Service"]): ReadonlyArray<Description> => {
  const overrides = settings.overrides("cluster")
  return Object.keys(overrides).filter(isBrokerKey).map((name) =>
    describe(name, brokerTable[name], own(name, brokerTable[name], overrides, Source.Cluster), null)
  )
}

const describeGroupSettings = (
  settings: Settings["Service"],
  overrides: Overrides
): ReadonlyArray<Description> =>
  Object.entries(groupTable(settings.current)).map(([name, declared]) => {
    const inherits = `group.${name}`
    const inherited = isBrokerKey(inherits) ? synonymsOf(settings, inherits) : []
    return describe(name, declared, [...own(name, declared, overrides, Source.Group), ...inherited], null)
  })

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

type FindResource = (name: ResourceName) => Effect.Effect<Resource, Refusal>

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

export interface Entry {
  readonly name: string
  readonly value: string | null
}

interface Alterations<E extends Entry> {
  readonly resources: ReadonlyArray<ResourceName & { readonly configs: ReadonlyArray<E> }>
  readonly validateOnly: boolean
}

export const valueOf = ({ name, value }: Entry): Effect.Effect<string, Refusal> =>
  value === null ? invalidRequest(`Null value not supported for : ${name}`) : Effect.succeed(value)

/** Each resource changes as a whole or not at all. */
export const alterEach = Effect.fnUntraced(function*<E extends Entry>(
  findResource: FindResource,
  { resources, validateOnly }: Alterations<E>,
  decide: (entries: ReadonlyArray<E>, current: Overrides, resource: Resource) => Effect.Effect<Overrides, Refusal>
): Effect.fn.Return<Encodable<typeof alterConfigsResponse>> {
  const isRepeated = yield* inTurns(repeatsAmong(resources, identityOf))

  const alter = Effect.fnUntraced(function*(asked: typeof resources[number]) {
    const { configs } = asked
    if (isRepeated(asked)) yield* invalidRequest("Each resource must appear at most once.")
    if (new Set(configs.map(({ name }) => name)).size < configs.length) {
      yield* invalidRequest("Error due to duplicate config keys")
    }
    const resource = yield* findResource(asked)
    yield* resource.alter((current) => decide(configs, current, resource), { validateOnly })
  })

  const responses = []
  for (const asked of resources) {
    const { resourceName, resourceType } = asked
    yield* pace(CHANGE_COST + asked.configs.length)
    responses.push({ resourceType, resourceName, ...yield* outcomeOf(alter(asked)) })
  }
  return { responses }
})

type Owner = "Topic" | "Group" | "Cluster"

export const ownerOf = ({ resourceType }: ResourceName): Owner => {
  if (resourceType === ResourceType.Topic) return "Topic"
  return resourceType === ResourceType.Group ? "Group" : "Cluster"
}

const mayOnSettings = (rights: Rights, operation: "DescribeConfigs" | "AlterConfigs", asked: ResourceName): boolean => {
  const owner = ownerOf(asked)
  return owner === "Cluster" ? rights.may(operation, owner) : rights.may(operation, owner, asked.resourceName)
}

type SettingsApi = typeof DescribeConfigs | typeof AlterConfigs | typeof IncrementalAlterConfigs

/** Each type of resource is denied with a code of its own, so the request goes through a sieve for each. */
export const onSettings =
  (operation: "DescribeConfigs" | "AlterConfigs") =>
  <A extends SettingsApi>(request: RequestOf<A>, gate: Gate<A>): Verdict<A> => {
    type Step = (rest: RequestOf<A>) => Verdict<A>
    const list = "resources" as ListIn<RequestOf<A>>
    const passes = (owner: Owner, asked: ResourceName): boolean =>
      ownerOf(asked) !== owner || mayOnSettings(gate.rights, operation, asked)
    const sieve = (owner: Owner, next?: Step): Step => (rest) =>
      gate.passAllowed(rest, list, DENIED[owner], (asked) => passes(owner, asked as ResourceName), next)
    return sieve("Topic", sieve("Group", sieve("Cluster")))(request)
  }
