/**
 * `config.providers`: Kafka's providers for files, folders and variables. Where Kafka would leave a placeholder as it
 * is, to be taken for the value, this refuses it. No message here holds anything that a provider has read.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { createReadStream } from "node:fs"
import { realpath } from "node:fs/promises"
import { basename, isAbsolute, join, relative, sep } from "node:path"
import { getProperties } from "properties-file"
import type { Overrides } from "../schema/CatalogChange.ts"
import { readJavaPattern } from "../schema/settings/javaPattern.ts"
import {
  hasPlaceholder,
  invalidValue,
  type Kind,
  PLACEHOLDER,
  quoted,
  type Resolved,
  SettingError,
  splitList,
  WRITTEN
} from "../schema/settings/Setting.ts"
import type { Environment } from "../schema/settings/variables.ts"

/** Fails with the reason why there is no such value. */
type Provider = (path: string, key: string) => Effect.Effect<string, string>

/** `setting` is the name under which its one parameter is given. */
type OpenProvider = (
  setting: string,
  parameter: string | undefined,
  environment: Environment
) => Effect.Effect<Provider, SettingError>

/** As much as a Secret of Kubernetes holds. */
export const PROVIDED_FILE_BYTES_MAX = 2 ** 20

const TROUBLES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  ENOTDIR: "its path takes a file for a folder",
  EISDIR: "it names a folder where a file is needed",
  EACCES: "this user may not read the file"
}

const fromDisk = <A>(read: () => Promise<A>): Effect.Effect<A, string> =>
  Effect.tryPromise({
    try: read,
    catch: (error) => {
      const { code = "" } = error as NodeJS.ErrnoException
      return TROUBLES[code] ?? `the file cannot be read (${code})`
    }
  })

const readText = Effect.fnUntraced(function*(path: string) {
  // Its size cannot be asked first, since it may be a pipe.
  const chunks = yield* fromDisk(() => createReadStream(path, { end: PROVIDED_FILE_BYTES_MAX }).toArray())
  const bytes = Buffer.concat(chunks as Array<Buffer>)
  if (bytes.length > PROVIDED_FILE_BYTES_MAX) {
    return yield* Effect.fail(`the file has over ${PROVIDED_FILE_BYTES_MAX} bytes`)
  }
  const notText = "the file is not in UTF-8. Save it again in that encoding"
  if (bytes.includes(0)) return yield* Effect.fail(notText)
  return yield* Effect.try({ try: () => new TextDecoder("utf-8", { fatal: true }).decode(bytes), catch: () => notText })
})

const isWithin = (root: string, path: string): boolean => {
  const way = relative(root, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/** Yields a reader that keeps within `allowed.paths`, once links are followed, and reads each file once. */
const openFiles = Effect.fnUntraced(function*(setting: string, allowed: string = "") {
  const roots = yield* Effect.forEach(splitList(allowed), (root) =>
    isAbsolute(root)
      ? Effect.mapError(fromDisk(() => realpath(root)), (trouble) => invalidValue(setting, root, trouble))
      : Effect.fail(invalidValue(setting, root, "expected an absolute path")))
  const texts = new Map<string, string>()
  return Effect.fnUntraced(function*(path: string) {
    const file = roots.length === 0 ? path : yield* fromDisk(() => realpath(path))
    if (roots.length > 0 && !roots.some((root) => isWithin(root, file))) {
      return yield* Effect.fail(`the file is outside ${setting}`)
    }
    const text = texts.get(file) ?? (yield* readText(file))
    texts.set(file, text)
    return text
  })
})

const fromFile: OpenProvider = (setting, allowed) =>
  Effect.map(openFiles(setting, allowed), (read) =>
    Effect.fnUntraced(function*(path, key) {
      if (path === "") return yield* Effect.fail("expected ${PROVIDER:FILE:KEY}")
      const text = yield* read(path)
      const properties = yield* Effect.try({
        try: () => getProperties(text),
        catch: () => "the file has a broken \\u escape. Write each backslash in it twice"
      })
      if (Object.hasOwn(properties, key)) return properties[key]
      return yield* Effect.fail("the file has no such key. Expected a line KEY=VALUE")
    }))

const fromDirectory: OpenProvider = (setting, allowed) =>
  Effect.map(openFiles(setting, allowed), (read) => (path, key) =>
    path === "" || key !== basename(key)
      ? Effect.fail("expected ${PROVIDER:FOLDER:FILE}, with a file of that very folder")
      // Editors and `echo` end a file with a line break, which would become part of a password in a JAAS line.
      : Effect.map(read(join(path, key)), (text) => text.replace(/(?<![\r\n])[\r\n]+$/, "")))

const fromVariable: OpenProvider = (setting, pattern = ".*", environment) =>
  Result.match(readJavaPattern(pattern), {
    onFailure: (trouble) => Effect.fail(invalidValue(setting, pattern, trouble)),
    onSuccess: ({ whole }) =>
      Effect.succeed((path, key) => {
        if (path !== "") return Effect.fail("expected ${PROVIDER:VARIABLE}, with no path or default")
        if (!whole.test(key)) return Effect.fail(`the variable does not match ${setting}`)
        const value = environment[key]
        return typeof value === "string" ? Effect.succeed(value) : Effect.fail("the variable is not set")
      })
  })

const PACKAGE = "org.apache.kafka.common.config.provider"
const CLASSES = new Map<string, readonly [parameter: string, open: OpenProvider]>([
  [`${PACKAGE}.FileConfigProvider`, ["allowed.paths", fromFile]],
  [`${PACKAGE}.DirectoryConfigProvider`, ["allowed.paths", fromDirectory]],
  [`${PACKAGE}.EnvVarConfigProvider`, ["allowlist.pattern", fromVariable]]
])

const openProvider = Effect.fnUntraced(function*(
  name: string,
  given: Overrides,
  environment: Environment
): Effect.fn.Return<Provider, SettingError> {
  const prefix = `config.providers.${name}.`
  const classKey = `${prefix}class`
  if (!(classKey in given)) return () => Effect.fail(`${classKey} is not set`)
  const known = CLASSES.get(given[classKey].trim())
  if (known === undefined) {
    return yield* invalidValue(classKey, given[classKey], `this broker runs only ${[...CLASSES.keys()].join(", ")}`)
  }
  const [parameter, open] = known
  const setting = `${prefix}param.${parameter}`
  // A misspelt parameter would leave the provider with no bounds.
  const stray = Object.keys(given).find((key) => key.startsWith(prefix) && key !== classKey && key !== setting)
  if (stray !== undefined) {
    return yield* new SettingError({ message: `Unknown setting ${quoted(stray)}: did you mean ${setting}?` })
  }
  return yield* open(setting, given[setting]?.trim(), environment)
})

/** `kindOf` yields nothing for a setting that is never read, which then keeps its placeholders. */
export const resolveWithProviders = Effect.fnUntraced(function*(
  given: Overrides,
  environment: Environment,
  kindOf: (key: string) => Kind<unknown> | undefined
): Effect.fn.Return<Resolved, SettingError> {
  const providers = new Map<string, Provider>()
  for (const name of splitList(given["config.providers"] ?? "")) {
    providers.set(name, yield* openProvider(name, given, environment))
  }
  const values: Record<string, string> = {}
  const written: Record<string, string> = {}
  for (const [key, text] of Object.entries(given)) {
    const kind = kindOf(key)
    if (kind === undefined) continue
    if (providers.size > 0 && kind.type === "password" && text.replaceAll(PLACEHOLDER, "").includes("${")) {
      const message = `${key} has a broken placeholder: expected \${PROVIDER:PATH:KEY} or \${PROVIDER:KEY}`
      return yield* new SettingError({ message })
    }
    if (!hasPlaceholder(text)) continue
    const provided = yield* Effect.forEach(
      text.matchAll(PLACEHOLDER),
      ([placeholder, name, path = "", item]) =>
        Effect.mapError(
          providers.get(name)?.(path, item) ?? Effect.fail(`config.providers does not list ${quoted(name)}`),
          (trouble) => new SettingError({ message: `Cannot resolve ${quoted(placeholder)} in ${key}: ${trouble}` })
        )
    )
    let next = 0
    values[key] = text.replaceAll(PLACEHOLDER, () => provided[next++])
    written[key] = text
  }
  return { ...given, ...values, [WRITTEN]: written }
})
