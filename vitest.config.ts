import { defineConfig } from "vitest/config"

// Vitest's reporter calls this when a test fails, and Node 20 lacks it.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map()
  for (const [index, item] of [...items].entries()) {
    const key = keyOf(item, index)
    groups.set(key, [...groups.get(key) ?? [], item])
  }
  return groups
}

export default defineConfig({
  test: { include: ["{test,examples}/**/*.test.ts"], testTimeout: 60_000, hookTimeout: 60_000 }
})
