/** `ssl.principal.mapping.rules`: from a certificate's subject to a user's name. */

export interface MappingRule {
  /** It must match the whole subject. */
  readonly pattern: RegExp
  readonly replacement: string
  readonly casing: string
}

const RULE = /\s*(?:(DEFAULT)|RULE:((?:\\.|[^\\/])*)\/((?:\\.|[^\\/])*)\/([LU]?))\s*(?:,|$)/gy
/** Java reads these as classes, quotes and anchors. JavaScript would quietly read them as letters. */
const JAVA_ONLY = /(?<!\\)(?:\\\\)*\\[pPQAZzhR]/

const AS_IT_IS: MappingRule = { pattern: /^([^]*)$/, replacement: "$1", casing: "" }

/** Undefined if the text is not a list of rules. */
export const readMappingRules = (text: string): ReadonlyArray<MappingRule> | undefined => {
  const matches = [...text.matchAll(RULE)]
  if (matches.map(([whole]) => whole).join("") !== text || JAVA_ONLY.test(text)) return undefined
  try {
    const rules = matches.map(([, isDefault, source, replacement, casing]) => {
      if (isDefault) return AS_IT_IS
      const exact = source.replace(/^\(\?i\)/, "")
      return { pattern: new RegExp(`^(?:${exact})$`, exact === source ? "" : "i"), replacement, casing }
    })
    return rules.length === 0 ? [AS_IT_IS] : rules
  } catch {
    return undefined
  }
}

/** The first rule that matches decides. */
export const mapSubject = (rules: ReadonlyArray<MappingRule>, subject: string): string | undefined => {
  for (const { casing, pattern, replacement } of rules) {
    const groups = pattern.exec(subject)
    if (groups === null) continue
    const name = replacement.replaceAll(
      /\\(.)|\$(\d)/g,
      (whole, literal?: string, group?: string) =>
        literal ?? (Number(group) < groups.length ? groups[Number(group)] ?? "" : whole)
    )
    return casing === "L" ? name.toLowerCase() : casing === "U" ? name.toUpperCase() : name
  }
  return undefined
}
