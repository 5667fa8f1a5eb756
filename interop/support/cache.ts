/** Peers are fetched and built once, into `interop/.cache`. */
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs"
import { createServer, type Server } from "node:net"
import { basename, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"

export const interopFolder = join(import.meta.dirname, "..")
const cacheFolder = join(interopFolder, ".cache")
const pending = new Map<string, Promise<string>>()

/** Test files run side by side, and want the same peers. An abstract socket is a lock that ends with its process. */
const lock = (name: string) =>
  new Promise<Server>((resolve, reject) => {
    const server = createServer().listen(`\0effect-broker-${name}`, () => resolve(server))
    server.once("error", (error) => error.code === "EADDRINUSE" ? resolve(sleep(100, name).then(lock)) : reject(error))
  })

const fill = async (folder: string, make: (folder: string) => Promise<unknown>) => {
  if (existsSync(folder)) return folder
  mkdirSync(cacheFolder, { recursive: true })
  const held = await lock(basename(folder))
  const draft = mkdtempSync(`${folder}.draft-`)
  try {
    if (existsSync(folder)) return folder
    await make(draft)
    renameSync(draft, folder)
  } finally {
    rmSync(draft, { recursive: true, force: true })
    held.close()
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
