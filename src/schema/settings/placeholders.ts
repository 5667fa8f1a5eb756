/**
 * Kafka's placeholders, `${PROVIDER:PATH:KEY}` and `${PROVIDER:KEY}`. What a provider puts in one's place may be a
 * secret, whichever setting it lands in, so the text that was written is kept, to be shown instead.
 */
import type { Overrides } from "../CatalogChange.ts"
import { quoted, SettingError } from "./SettingError.ts"

export const PLACEHOLDER = /\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}/g

/** A symbol, so that it follows the settings through every spread and is never listed as one of them. */
export const WRITTEN: unique symbol = Symbol("written")

/** Settings whose placeholders are resolved. Those that had any are under `WRITTEN` too, as they were. */
export type Resolved = Overrides & { readonly [WRITTEN]?: Overrides }

export const hasPlaceholder = (text: string): boolean => text.search(PLACEHOLDER) >= 0

/** Undefined for a setting that no provider had a part in. */
export const writtenAs = (given: Resolved, key: string): string | undefined => given[WRITTEN]?.[key]

/** A refusal names its setting before any other, and quotes that setting's value, or a piece of it, first. */
export const withoutSecrets = (given: Resolved) => (error: SettingError): SettingError => {
  const quote = /(?<= )"(?:\\.|[^"\\])*"/
  const keys = Object.keys(given)
  const written = error.message.replace(quote, "").split(/[^\w.-]+/)
    .map((word) => keys.filter((key) => key === word || (word.includes(".") && key.endsWith(`.${word}`))))
    .find((named) => named.length > 0)
    ?.map((key) => writtenAs(given, key))
    .find((text) => text !== undefined)
  if (written === undefined) return error
  // The text around the placeholders may be a password too.
  const from = `from ${quoted(written.match(PLACEHOLDER)?.join(" ") ?? "")}`
  const message = quote.test(error.message)
    ? error.message.replace(quote, () => from)
    : `${error.message}. What comes ${from} is put in as it is, with any quotes that it has`
  return new SettingError({ message })
}
