/** `npm run simulate`. See docs/guarantees.md. It is JavaScript, since Node 20 cannot start from TypeScript. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { parseArgs } from "node:util"
import { build } from "rolldown"
import manifest from "../../package.json" with { type: "json" }
import { applyEdits, editingPlugin } from "./variants/edits.js"
import { plants } from "./variants/plants.js"
import { smallLimits } from "./variants/smallLimits.js"

const VIOLATIONS_SHOWN = 5

const { values: flags } = parseArgs({
  options: {
    "seed": { type: "string", default: "1" },
    "count": { type: "string" },
    "trace": { type: "boolean" },
    "plants": { type: "boolean" },
    "plant": { type: "string" }
  }
})
const [first, count] = [flags.seed, flags.count ?? (flags.trace ? "1" : "200")].map(Number)
if (![first, count].every((number) => Number.isInteger(number) && number > 0)) {
  throw new Error("--seed and --count take whole numbers from 1 up")
}
const seeds = Array.from({ length: count }, (_, index) => first + index)

const bundle = async (edits) => {
  const cache = join(import.meta.dirname, "../../node_modules/.cache")
  mkdirSync(cache, { recursive: true })
  const dir = mkdtempSync(join(cache, "simulation-"))
  try {
    await build({
      input: { simulate: join(import.meta.dirname, "simulate.ts") },
      platform: "node",
      external: Object.keys(manifest.dependencies),
      plugins: [editingPlugin(edits)],
      output: { dir, entryFileNames: "[name].mjs", codeSplitting: false }
    })
    return await import(pathToFileURL(join(dir, "simulate.mjs")))
  } finally {
    rmSync(dir, { recursive: true })
  }
}

/** Even seeds run with small limits, and odd ones with the broker's own. */
const load = async (...planted) => {
  const variants = [await bundle([...planted, ...smallLimits]), await bundle(planted)]
  return (seed, onTrace) => variants[seed % 2].simulate(seed, onTrace)
}

const search = async (...planted) => {
  const simulate = await load(...planted)
  const totals = { seeds: 0, failed: 0 }
  for (const seed of seeds) {
    const { figures, violations } = await simulate(seed, flags.trace ? console.log : undefined)
      .catch((error) => ({ violations: [{ kind: "broken", detail: error.stack }] }))
    for (const [name, sum] of Object.entries({ seeds: 1, failed: Number(violations.length > 0), ...figures })) {
      totals[name] = (totals[name] ?? 0) + sum
    }
    if (violations.length === 0) continue
    console.log(`Seed ${seed} failed. To see every step: npm run simulate -- --seed ${seed} --trace`)
    for (const { detail, kind } of violations.slice(0, VIOLATIONS_SHOWN)) console.log(`  ${kind}: ${detail}`)
  }
  console.log(Object.entries(totals).map(([name, sum]) => `${name} ${sum}`).join(", "))
  return totals.failed === 0
}

/** Only the expected kind of violation counts, so that a plant which merely breaks the broker does not. */
const isCaught = async (plant) => {
  const simulate = await load(plant)
  for (const seed of seeds) {
    const violation = (await simulate(seed)).violations.find(({ kind }) => plant.shows.includes(kind))
    if (violation === undefined) continue
    console.log(`Caught ${plant.name} at seed ${seed}. ${violation.kind}: ${violation.detail}`)
    return true
  }
  console.log(`MISSED ${plant.name}, in ${count} seeds`)
  return false
}

const chosen = plants.filter(({ name }) => flags.plant === undefined || name === flags.plant)
if (chosen.length === 0) throw new Error(`The plants are: ${plants.map(({ name }) => name).join(", ")}`)
// A plant that no longer fits is refused now, and not after minutes of the others.
if (flags.plants) chosen.forEach((plant) => applyEdits([plant, ...smallLimits]))
const outcomes = []
if (flags.plants) { for (const plant of chosen) outcomes.push(await isCaught(plant)) }
else outcomes.push(await search(...flags.plant === undefined ? [] : chosen))
process.exitCode = outcomes.includes(false) ? 1 : 0
