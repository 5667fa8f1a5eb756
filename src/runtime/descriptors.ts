/**
 * Shares out the process's file descriptors, which `ulimit -n` bounds. The system always hands out the lowest free
 * number, so a high one tells for nothing that few are left, whoever holds the rest.
 *
 * Near the limit, caches close the files that they are not using. The last numbers are never given to connections, so
 * that a crowd of those cannot keep the broker from syncing a file, loading a module or starting a thread.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { closeSync, openSync, readFileSync } from "node:fs"
import { devNull } from "node:os"
import { loadSyscalls } from "./syscalls.ts"

/** How many are kept from connections. Under a low limit it is an eighth of all. */
const KEPT_DESCRIPTORS_MAX = 64

/** A thread takes about six for its event loop and its modules. */
const THREAD_DESCRIPTORS = 12
const THREAD_RETRY_MS = 250

/** A process starts with a table of 64. One that stays under this never loads the system call that grows it. */
const FEW_DESCRIPTORS = 48
const TABLE_SIZE_MIN = 4096

let tableSize = 0
const caches = new Set<() => void>()
let knownLimit: number | undefined

/** Only Linux tells. Elsewhere a shortage shows when a call fails. */
const readLimit = (): number => {
  try {
    knownLimit = Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1] ?? Infinity)
  } catch {
    knownLimit ??= Infinity
  }
  return knownLimit
}

export const descriptorLimit = (): number => knownLimit ?? readLimit()

/** The limit is read again before the answer is yes, since `prlimit` can raise it. */
const isAmongLast = (fd: number, shares: number): boolean => {
  const isUnder = (limit: number) => fd < limit - shares * Math.min(KEPT_DESCRIPTORS_MAX, limit / 8)
  return !isUnder(descriptorLimit()) && !isUnder(readLimit())
}

/** Has `giveBack` called whenever descriptors run short. */
export const onShortage = (giveBack: () => void): Effect.Effect<void, never, Scope.Scope> =>
  Effect.asVoid(
    Effect.acquireRelease(Effect.sync(() => caches.add(giveBack)), () => Effect.sync(() => caches.delete(giveBack)))
  )

export const isShortage = (cause: unknown): boolean => {
  const { code, message } = cause as NodeJS.ErrnoException
  // A thread that could not start gives the system's code only in its message.
  return /E[MN]FILE$/.test(code === "ERR_WORKER_INIT_FAILED" ? message : code ?? "")
}

/** For a call that failed for want of a descriptor, before it is tried again. */
export const relieveShortage = (): void => {
  for (const giveBack of caches) giveBack()
  readLimit()
}

/**
 * Whenever Linux doubles the table of a process that has threads, the thread that asked stops for 10 to 20 ms. A crowd of
 * new connections or files would stop the main thread so several times. So another thread asks first.
 */
export const growTableAheadOf = (fd: number): void => {
  if (2 * fd < tableSize || tableSize >= descriptorLimit()) return
  tableSize = Math.min(descriptorLimit(), Math.max(TABLE_SIZE_MIN, 8 * fd))
  loadSyscalls()?.growDescriptorTable(tableSize)
}

/** Takes note of a new descriptor, and says whether few are left. */
export const noteDescriptor = (fd: number): boolean => {
  if (fd >= FEW_DESCRIPTORS) growTableAheadOf(fd)
  const isShort = isAmongLast(fd, 2)
  if (isShort) { for (const giveBack of caches) giveBack() }
  return isShort
}

/** Whether a connection may keep this new descriptor. If not, it must be closed. */
export const mayConnectionKeep = (fd: number): boolean => !noteDescriptor(fd) || !isAmongLast(fd, 1)

const areFree = (count: number): boolean => {
  const taken: Array<number> = []
  try {
    while (taken.length < count) taken.push(openSync(devNull, "r"))
    return true
  } catch (cause) {
    return !isShortage(cause)
  } finally {
    for (const fd of taken) closeSync(fd)
  }
}

/** Waits until a worker thread can start. To find out by trying would leak a descriptor each time, within Node. */
export const roomForThread: Effect.Effect<void> = Effect.gen(function*() {
  while (!areFree(THREAD_DESCRIPTORS)) {
    relieveShortage()
    yield* Effect.sleep(THREAD_RETRY_MS)
  }
})
