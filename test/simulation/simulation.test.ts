/** A few seeds. `npm run simulate` runs many. */
import { expect, it } from "vitest"
import { plantedSource, plants } from "./plants.js"
import { simulate } from "./simulate.ts"

it.for([1, 2])("keeps its promises through the faults of seed %i", async (seed) => {
  const { figures, violations } = await simulate(seed)
  expect(violations).toEqual([])
  for (const name of ["faults", "committed", "aborted", "transformed"]) expect(figures[name], name).toBeGreaterThan(1)
})

it("replays a seed exactly", async () => {
  const [first, again] = [await simulate(3), await simulate(3)]
  expect(first.violations).toEqual([])
  expect(JSON.stringify(again.history) === JSON.stringify(first.history)).toBe(true)
})

it.for(plants)("can still plant $name", (plant) => {
  expect(plantedSource(plant)).toContain(plant.faulty)
})
