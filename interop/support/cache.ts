/** Peers are fetched and built once, into `interop/.cache`. */
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs"
import { join } from "node:path"

export const interopFolder = join(import.meta.dirname, "..")
const cacheFolder = join(interopFolder, ".cache")
const pending = new Map<string, Promise<string>>()

const fill = async (folder: string, make: (folder: string) => Promise<unknown>) => {
  if (existsSync(folder)) return folder
  mkdirSync(cacheFolder, { recursive: true })
  const draft = mkdtempSync(`${folder}.draft-`)
  try {
    await make(draft)
    // Another run may have finished first.
    if (!existsSync(folder)) renameSync(draft, folder)
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
  return folder
}

/** A folder that `make` fills, again whenever one of `files` changes. It is moved afterwards, so keep it relocatable. */
export const cached = (name: string, files: ReadonlyArray<string>, make: (folder: string) => Promise<unknown>) => {
  const hash = files.reduce((hash, file) => hash.update(readFileSync(file)), createHash("sha256"))
  const folder = join(cacheFolder, `${name}-${hash.digest("hex").slice(0, 12)}`)
  if (!pending.has(folder)) pending.set(folder, fill(folder, make))
  return pending.get(folder)!
}
