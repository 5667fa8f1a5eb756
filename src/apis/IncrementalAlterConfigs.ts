/** IncrementalAlterConfigs 0–1. */
import * as Effect from "effect/Effect"
import { alterEach, invalidRequest, onSettings, type Resource, resources, valueOf } from "../requests/configs.ts"
import { define } from "../requests/Definition.ts"
import { each } from "../requests/refuse.ts"
import type { Overrides } from "../schema/CatalogChange.ts"
import { ConfigOperation, IncrementalAlterConfigs } from "../schema/messages/cluster.ts"
import { splitList } from "../schema/settings/Setting.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { parked } from "../services/Router.ts"

type Entry = RequestOf<typeof IncrementalAlterConfigs>["resources"][number]["configs"][number]

/** The longest string that the protocol carries. Appending could otherwise grow a value without end. */
const VALUE_LENGTH_MAX = 32_767

const invalidConfig = (message: string) => Effect.fail(refusal(ErrorCode.InvalidConfig, message))

/** As in Kafka, a list with no override starts from its built-in default, not from what it inherits. */
const editList = Effect.fnUntraced(function*(entry: Entry, current: Overrides, { table }: Resource) {
  const { configOperation, name } = entry
  const isAppend = configOperation === ConfigOperation.Append
  const items = new Set(splitList(yield* valueOf(entry)))
  if (!Object.hasOwn(table, name) || table[name].type !== "list") {
    return yield* invalidConfig(
      `Can't ${isAppend ? "APPEND" : "SUBTRACT"} to key ${name} because its type is not LIST.`
    )
  }
  const before = splitList(current[name] ?? table[name].defaultText ?? "")
  const after = (isAppend ? [...new Set([...before, ...items])] : before.filter((item) => !items.has(item))).join(",")
  if (after.length <= VALUE_LENGTH_MAX) return after
  return yield* invalidConfig(`The value of ${name} would be over ${VALUE_LENGTH_MAX} characters.`)
})

const applyEntries = Effect.fnUntraced(function*(
  entries: ReadonlyArray<Entry>,
  current: Overrides,
  resource: Resource
): Effect.fn.Return<Overrides, Refusal> {
  const next = new Map(Object.entries(current))
  for (const entry of entries) {
    switch (entry.configOperation) {
      case ConfigOperation.Set:
        next.set(entry.name, yield* valueOf(entry))
        break
      case ConfigOperation.Delete:
        next.delete(entry.name)
        break
      case ConfigOperation.Append:
      case ConfigOperation.Subtract:
        next.set(entry.name, yield* editList(entry, current, resource))
        break
      default:
        return yield* invalidRequest(`Unknown operation ${entry.configOperation} on ${entry.name}`)
    }
  }
  return Object.fromEntries(next)
})

export default define(IncrementalAlterConfigs, {
  guard: onSettings("AlterConfigs"),
  refuse: ({ resources }, errorCode) => ({ responses: each(resources, { errorCode }) }),
  isAdministrative: true,
  serve: Effect.map(
    resources,
    (findResource) => (request) => Effect.succeed(parked(alterEach(findResource, request, applyEntries)))
  )
})
