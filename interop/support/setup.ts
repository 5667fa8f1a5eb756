import { afterAll } from "vitest"
import { killChildren } from "./process.ts"
import { removeScratchFolders } from "./scratch.ts"

afterAll(async () => {
  await killChildren()
  removeScratchFolders()
})
