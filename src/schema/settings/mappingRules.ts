/** `ssl.principal.mapping.rules`: from a certificate's subject to a user's name, as Kafka finds it. */
import * as Result from "effect/Result"
import { type JavaPattern, readJavaPattern } from "./javaPattern.ts"

export interface MappingRule extends Pick<JavaPattern, "whole" | "each"> {
  /** Texts, and the numbers of groups. */
  readonly replacement: ReadonlyArray<string | number>
  readonly casing: string
}

const RULE = /\s*(?:(DEFAULT)|RULE:((?:\\.|[^\\/])*)\/((?:\\.|[^\\/])*)\/([LU]?))?\s*(?:,|$)/gy
const REPLACEMENT_PART = /\\(.)|\$\{([A-Za-z][A-Za-z\d]*)\}|\$(\d+)|([^$])|\$/gs

const AS_IT_IS: MappingRule = { whole: /^/, each: /^[^]*/g, replacement: [0], casing: "" }

const readReplacement = (text: string, { groups }: JavaPattern): Result.Result<MappingRule["replacement"], string> => {
  const noSuchGroup = Result.fail("the replacement names a group that the pattern lacks")
  // Kafka takes one such number for text. It stumbles over a second, over an escaped one, and if there are no groups.
  const strays = [...text.matchAll(/(\\?)\$(\d)/g)].filter(([, , digit]) => Number(digit) > groups.length)
  if (groups.length > 0 && (strays.length > 1 || strays[0]?.[1] || /\$\d{10}/.test(text))) return noSuchGroup

  const parts: Array<string | number> = []
  for (const [whole, escaped, name, digits, plain] of text.matchAll(REPLACEMENT_PART)) {
    if (name !== undefined) {
      if (!groups.includes(name)) return noSuchGroup
      parts.push(groups.indexOf(name) + 1)
    } else if (digits !== undefined) {
      // As many digits count as still name a group.
      let length = digits.length
      while (length > 0 && Number(digits.slice(0, length)) > groups.length) length--
      if (length === 0 && groups.length === 0) return noSuchGroup
      parts.push(...length === 0 ? [whole] : [Number(digits.slice(0, length)), digits.slice(length)])
    } else if (whole === "$") {
      return Result.fail("a $ in the replacement needs a group, as in $1 or ${name}, or a backslash before it")
    } else {
      parts.push(escaped ?? plain)
    }
  }
  if (groups.length === 0 || parts.some((part) => typeof part === "number")) return Result.succeed(parts)
  // A group was meant. Kafka takes these for text, and so gives one name to every certificate.
  if (strays.length > 0) return noSuchGroup
  return [...text.matchAll(REPLACEMENT_PART)].some(([whole]) => /^\\\d/.test(whole))
    ? Result.fail("the replacement would give one name to all: write a group as $1, with no backslash")
    : Result.succeed(parts)
}

const readRule = ([, isDefault, source, replacement, casing]: RegExpMatchArray): Result.Result<MappingRule, string> =>
  isDefault ? Result.succeed(AS_IT_IS) : Result.gen(function*() {
    const pattern = yield* readJavaPattern(source)
    const { each, whole } = pattern
    return { whole, each, replacement: yield* readReplacement(replacement, pattern), casing }
  })

/** Fails with what is wrong. */
export const readMappingRules = (text: string): Result.Result<ReadonlyArray<MappingRule>, string> => {
  if (text === "") return Result.succeed([AS_IT_IS])
  const matches = [...text.matchAll(RULE)]
  const rules = matches.filter(([, isDefault, source]) => (isDefault ?? source) !== undefined)
  if (matches.map(([whole]) => whole).join("") !== text || rules.length === 0) {
    return Result.fail("expected rules such as RULE:^CN=([^,]+).*$/$1/L,DEFAULT")
  }
  return Result.all(
    rules.map((rule, index) => Result.mapError(readRule(rule), (trouble) => `in rule ${index + 1}, ${trouble}`))
  )
}

/**
 * The first rule that matches all of the subject decides. Kafka then replaces every match that a search finds, which
 * for a pattern with no anchors may be several.
 */
export const mapSubject = (rules: ReadonlyArray<MappingRule>, subject: string): string | undefined => {
  const rule = rules.find(({ whole }) => whole.test(subject))
  if (rule === undefined) return undefined
  const name = subject.replaceAll(
    rule.each,
    (...groups: Array<string | undefined>) =>
      rule.replacement.map((part) => typeof part === "string" ? part : groups[part] ?? "").join("")
  )
  return rule.casing === "L" ? name.toLowerCase() : rule.casing === "U" ? name.toUpperCase() : name
}
