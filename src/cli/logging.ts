/** The program's log, on standard error: one line for each entry, as text or as JSON. */
import * as Arr from "effect/Array"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as References from "effect/References"
import { printable } from "../schema/observability/printable.ts"
import type { BrokerSettings } from "../schema/settings/BrokerSettings.ts"

const LEVELS = { info: "Info", warn: "Warn", error: "Error" } as const

const entries = Logger.map(Logger.formatStructured, ({ annotations, cause, level, message, timestamp }) => ({
  timestamp,
  level,
  message: Arr.ensure(message).map(String).join(" "),
  ...annotations,
  cause
}))

const FORMATS = {
  // A message says all that its annotations do. A stack is indented, so that it cannot pass for an entry.
  text: Logger.map(
    entries,
    ({ cause, level, message, timestamp }) =>
      [`${timestamp} ${level} ${message}`, ...cause?.split("\n") ?? []].map(printable).join("\n  ")
  ),
  json: Logger.map(entries, (entry) => printable(JSON.stringify(entry)))
}

export const loggingOf = (settings: BrokerSettings): Layer.Layer<never> =>
  Layer.merge(
    Logger.layer([Logger.withConsoleError(FORMATS[settings["logging.format"]])]),
    Layer.succeed(References.MinimumLogLevel, LEVELS[settings["logging.level"]])
  )
