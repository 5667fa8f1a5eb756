/** A plugin of the build. It writes the licences of all the code of others that ends up in a bundle, into one file. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import type { Plugin } from "rolldown"

interface Bundled {
  readonly name: string
  readonly version: string
  readonly license: string
  readonly files: ReadonlyArray<string>
  /** A package may hold a third party's code, whose notice stands only in a comment, which the build drops. */
  readonly comments: Set<string>
}

const PACKAGE_FOLDER = /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/
const LEGAL_FILE = /^(licen[cs]e|copying|notice|third.party.(notice|licen[cs]e))/i
const COMMENT = /^[ \t]*(?:\/\*[^]*?\*\/|(?:\/\/.*\n[ \t]*)+)/gm
const LEGAL_COMMENT = /copyright|@license|^\/\*!/i

const readPackage = (folder: string): Bundled => {
  const read = (name: string): string => readFileSync(join(folder, name), "utf8").trim()
  const { license, name, version } = JSON.parse(read("package.json")) as Bundled
  const files = readdirSync(folder).filter((each) => LEGAL_FILE.test(each)).toSorted().map(read)
  return { name, version, license, files, comments: new Set() }
}

/** Some packages of the AWS SDK come without the licence file that the rest of their scope has. */
const filesOf = (own: Bundled, all: ReadonlyArray<Bundled>): ReadonlyArray<string> => {
  const scope = `${own.name.split("/")[0]}/`
  const siblings = all.filter(({ license, name }) => license === own.license && name.startsWith(scope))
  const licensed = [own, ...siblings].find(({ files }) => files.length > 0)
  if (licensed === undefined) throw new Error(`${own.name} is bundled, and has no licence file`)
  return licensed.files
}

/** Packages that have the same text share a section. */
const render = (all: ReadonlyArray<Bundled>): string => {
  const sections = new Map<string, Array<string>>()
  for (const each of all) {
    const text = [...filesOf(each, all), ...[...each.comments].toSorted()].join("\n\n")
    sections.set(text, [...sections.get(text) ?? [], `${each.name} ${each.version} (${each.license})`])
  }
  return [
    "The files in this folder hold code from the packages below, under the terms that follow their names.",
    ...[...sections].map(([text, names]) => `${"=".repeat(80)}\n${names.join("\n")}\n\n${text}`)
  ].join("\n\n") + "\n"
}

/** Give every bundle the same instance. */
export const licenceNotices = (file: string): Plugin => {
  const packages = new Map<string, Bundled>()
  const packageAt = (folder: string): Bundled => {
    const bundled = packages.get(folder) ?? readPackage(folder)
    packages.set(folder, bundled)
    return bundled
  }
  // The bundler adds helpers of its own.
  packageAt(dirname(createRequire(import.meta.url).resolve("rolldown/package.json")))
  const seen = new Set<string>()

  return {
    name: "licence notices",
    writeBundle(_, bundle) {
      const modules = Object.values(bundle).flatMap((each) => each.type === "chunk" ? Object.entries(each.modules) : [])
      for (const [id, { renderedLength }] of modules) {
        // This project may itself be built inside a node_modules.
        const inner = id.startsWith(import.meta.dirname) ? import.meta.dirname : ""
        const folder = PACKAGE_FOLDER.exec(id.slice(inner.length))?.[0]
        if (folder === undefined || renderedLength === 0 || seen.has(id)) continue
        seen.add(id)
        const { comments } = packageAt(inner + folder)
        for (const [comment] of readFileSync(id, "utf8").matchAll(COMMENT)) {
          if (LEGAL_COMMENT.test(comment.trim())) comments.add(comment.trim())
        }
      }
      writeFileSync(file, render([...packages.values()].toSorted((a, b) => a.name.localeCompare(b.name))))
    }
  }
}
