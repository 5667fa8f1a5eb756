import * as Schema from "effect/Schema"

/** A setting cannot be used. The message is one line that gives the cause and the cure. */
export class SettingError extends Schema.TaggedError<SettingError>()("SettingError", { message: Schema.String }) {}

/** Someone's own text, made safe to stand in a one-line message. */
export const quoted = (text: string): string => JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}...` : text)

export const invalidValue = (key: string, text: string, cure: string): SettingError =>
  new SettingError({ message: `Invalid value ${quoted(text)} for configuration ${key}: ${cure}` })
