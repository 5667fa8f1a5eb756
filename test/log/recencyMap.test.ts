import { expect, it } from "vitest"
import { RecencyMap } from "../../src/runtime/RecencyMap.ts"
import { range, seeded } from "./support.ts"

it.for([1, 3, 20])("with %i keys, it agrees with a Map whose keys are deleted before they are set", (keys) => {
  const random = seeded(keys)
  const [recent, model] = [new RecencyMap(), new Map()]
  for (const step of range(2000)) {
    const [key, choice] = [Math.floor(random() * keys), random()]
    model.delete(key)
    if (choice < 0.7) [recent, model].forEach((each) => each.set(key, step))
    else recent.delete(key)
    if (choice > 0.95) {
      for (const each of [recent, model]) for (const [inHand, value] of each) if (value % 2 === 0) each.delete(inHand)
    }
    expect([...recent]).toEqual([...model])
    expect([recent.size, recent.has(key), recent.get(key)]).toEqual([model.size, model.has(key), model.get(key)])
  }
})
