/** DescribeConfigs 1-4. It gives no documentation, and of a broker only the settings that have an effect. */
import * as Effect from "effect/Effect"
import { DescribeConfigs } from "../../schema/messages/admin/DescribeConfigs.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import { endpoint } from "../Endpoint.ts"
import { mentionsBy } from "../repeats.ts"
import type { Description } from "./describeSettings.ts"
import { identityOf, resources } from "./resources.ts"

type Mention = RequestOf<typeof DescribeConfigs>["resources"][number]

/** A mention that names no keys asks for them all. */
const askedFor = (mentions: ReadonlyArray<Mention>, all: ReadonlyArray<Description>): ReadonlyArray<Description> => {
  if (mentions.some(({ configurationKeys }) => !configurationKeys?.length)) return all
  const keys = new Set(mentions.flatMap(({ configurationKeys }) => configurationKeys))
  return all.filter(({ name }) => keys.has(name))
}

export const describeConfigs = endpoint(
  DescribeConfigs,
  Effect.gen(function*() {
    const findResource = yield* resources

    const answerResource = (mentions: ReadonlyArray<Mention>, includeSynonyms: boolean) => {
      const { resourceName, resourceType } = mentions[0]
      return Effect.match(findResource(mentions[0]), {
        onSuccess: (resource) => ({
          resourceType,
          resourceName,
          errorMessage: "",
          configs: askedFor(mentions, resource.describe()).map((config) =>
            includeSynonyms ? config : { ...config, synonyms: [] }
          )
        }),
        onFailure: ({ errorCode, errorMessage }) => ({
          resourceType,
          resourceName,
          errorCode,
          errorMessage,
          configs: []
        })
      })
    }

    return (request) =>
      Effect.forEach(
        mentionsBy(request.resources, identityOf).values(),
        (mentions) => answerResource(mentions, request.includeSynonyms)
      ).pipe(Effect.map((results) => ({ results })))
  })
)
