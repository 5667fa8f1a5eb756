/** Folders and ports that last as long as a test file. */
import { randomInt } from "node:crypto"
import { createSocket } from "node:dgram"
import { mkdtempSync, rmSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"

const folders: Array<string> = []

export const scratchFolder = () => {
  const folder = mkdtempSync(join(tmpdir(), "effect-broker-interop-"))
  folders.push(folder)
  return folder
}

export const removeScratchFolders = () => {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true })
}

const isFree = (port: number) =>
  new Promise<boolean>((resolve) => {
    const server = createServer().once("error", () => resolve(false))
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)))
  })

/**
 * A port looks free until its server has started, and again while that restarts. So its UDP twin is held as a lock,
 * which every process of the suite respects, and which ends with this one.
 */
const claim = (port: number) =>
  new Promise<boolean>((resolve) => {
    const lock = createSocket("udp4").unref()
    lock.once("error", () => lock.close(() => resolve(false))).bind(port, "127.0.0.1", () => resolve(true))
  })

/** Below the ephemeral range, so that no client's own end takes the port while a broker restarts. */
export const freePort = async (): Promise<number> => {
  const port = randomInt(15_000, 32_000)
  return await claim(port) && await isFree(port) ? port : freePort()
}
