/**
 * The library runs on the application's copy of Effect. Effect tags each export: a stable one may break only in a major
 * release, an unstable one in a minor release, and an experimental one in any.
 */
import { readdirSync, readFileSync } from "node:fs"
import { expect, it } from "vitest"
import installed from "../node_modules/effect/package.json" with { type: "json" }
import manifest from "../package.json" with { type: "json" }

const read = (path: string) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8")

/** By the name of each value that a module exports. */
const stabilitiesIn = (module: string) => {
  const tagged = read(`node_modules/effect/dist/${module}.d.ts`)
    .matchAll(
      /@stability (\w+)(?:(?!\*\/)[^])*\*\/\s*(?:export declare (?:abstract )?(?:const|function|class) |\w+ as )([\w$]+)/g
    )
  return new Map(Array.from(tagged, ([, stability, name]) => [name, stability]))
}

const usesIn = (code: string) =>
  [...code.matchAll(/^import (?:\* as ([\w$]+)|\{(.*)\}) from "effect\/(.*)";$/gm)].flatMap(
    ([, alias, list, module]) => {
      const names = alias === undefined
        ? list.split(",").map((each) => each.trim().split(" ")[0])
        : code.matchAll(new RegExp(`(?<![\\w$]|[^.]\\.)${alias.replaceAll("$", "\\$")}\\.([\\w$]+)`, "g"))
      const stabilities = stabilitiesIn(module)
      return [...new Set(Array.from(names, (each) => alias ? each[1] : each))]
        .map((name) => ({ name: `${module}.${String(name)}`, stability: stabilities.get(name) }))
    }
  )

it("asks for no Effect that may break what the library uses", () => {
  const files = readdirSync(new URL("../dist", import.meta.url)).filter((name) =>
    /^(effect|library-.*)\.js$/.test(name)
  )
  const uses = files.flatMap((name) => usesIn(read(`dist/${name}`)))
  const namesOf = (wanted) => [...new Set(uses.filter(({ stability }) => stability === wanted).map(({ name }) => name))]
  expect(namesOf("stable")).toContain("Effect.gen")
  expect(namesOf(undefined)).toEqual([])
  expect(namesOf("experimental")).toEqual([])

  const { effect: range } = manifest.peerDependencies
  // Its floor is the version that is tested.
  expect(range).toBe(`${namesOf("unstable").length > 0 ? "~" : "^"}${installed.version}`)
  // Those that are bundled into the library run on the same copy.
  const family = Object.entries(manifest.devDependencies).filter(([name]) => /^@?effect(\/|$)/.test(name))
  expect(family.filter(([, each]) => each !== range)).toEqual([])
})
