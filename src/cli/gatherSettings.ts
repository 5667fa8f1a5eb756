/** Gathers settings from the file, the environment and the command line. The last value wins. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { readFile } from "node:fs/promises"
import { getProperties } from "properties-file"
import type { Overrides } from "../schema/CatalogChange.ts"
import { brokerTable } from "../schema/settings/brokerTable.ts"
import { type Address, controllerNames, formatAddress, readAddresses } from "../schema/settings/listeners.ts"
import { quoted, SettingError } from "../schema/settings/SettingError.ts"
import type { Adjustment, Serve } from "./commandLine.ts"
import { type Environment, readEnvironment } from "./environment.ts"

const troubleWith = (error: unknown): string => {
  const { code, message } = error as NodeJS.ErrnoException
  switch (code) {
    case "ENOENT":
      return "there is no such file. Check the path, or see --help"
    case "EISDIR":
      return "it is a folder. Name a file, or use --data-dir for the data folder"
    case undefined:
      return `${message}. Write each backslash in it twice`
    default:
      return `${code}. Check the path, and that this user may read it`
  }
}

export const readProperties = (file: string): Effect.Effect<Overrides, SettingError> =>
  Effect.tryPromise({
    try: async () => getProperties(await readFile(file, "utf8")),
    catch: (error) =>
      new SettingError({ message: `Cannot read the settings file ${quoted(file)}: ${troubleWith(error)}` })
  })

/** Moves the first listener for clients. What is advertised for it moves too, unless that was another port. */
const withPort = Effect.fnUntraced(function*(given: Overrides, port: number) {
  const read = (key: "listeners" | "advertised.listeners") =>
    Effect.fromResult(readAddresses(key, given[key] ?? brokerTable[key].defaultText ?? ""))
  const listeners = yield* read("listeners")
  const advertised = yield* read("advertised.listeners")
  const first = listeners.find(({ name }) => !controllerNames(given).includes(name))
  const moved = (addresses: ReadonlyArray<Address>) =>
    addresses
      .map((address) => address.name === first?.name && address.port === first.port ? { ...address, port } : address)
      .map(formatAddress)
      .join(",")
  return {
    ...given,
    "listeners": moved(listeners),
    ...advertised.length > 0 && { "advertised.listeners": moved(advertised) }
  }
})

const adjust = (given: Overrides, adjustment: Adjustment): Effect.Effect<Overrides, SettingError> => {
  switch (adjustment._tag) {
    case "Set":
      return Effect.succeed({ ...given, ...adjustment.settings })
    case "Port":
      return withPort(given, adjustment.port)
    case "DataDir":
      // `log.dirs` is a list, and would split a folder whose name has a comma.
      return Effect.succeed({ ...Record.remove(given, "log.dirs"), "log.dir": adjustment.folder })
  }
}

export const gatherSettings = Effect.fnUntraced(function*(
  { adjustments, file }: Serve,
  environment: Environment
): Effect.fn.Return<Overrides, SettingError> {
  const fromFile = file === undefined ? {} : yield* readProperties(file)
  let given = { ...fromFile, ...yield* readEnvironment(environment) }
  for (const adjustment of adjustments) given = yield* adjust(given, adjustment)
  return given
})
