/** The real file system. Every error names the path, the cause and, where there is one, the cure. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import * as fs from "node:fs"
import { join } from "node:path"
import { descriptorLimit, isShortage, noteDescriptor, onShortage, relieveShortage } from "../runtime/descriptors.ts"
import { loadSyscalls } from "../runtime/syscalls.ts"
import { Disk, type DiskFile } from "../services/Disk.ts"
import { attempt, StorageError } from "../services/StorageError.ts"

/** Node has four threads for files, and freeing a large file's blocks holds one for long. Syncs need the others. */
const LARGE_REMOVALS_AT_ONCE_MAX = 1
const LARGE_FILE_BYTES = 2 ** 20
const FOLDER_REMOVALS_AT_ONCE_MAX = 4

const NO_ACCESS = "permission was denied; give this user access, or choose another data folder"
const NOT_A_FOLDER = "a file is in the way; choose another data folder"
const EXPLANATIONS: Readonly<Record<string, string>> = {
  ENOSPC: "the disk is full; free some space",
  EDQUOT: "the disk quota is used up; free some space",
  EACCES: NO_ACCESS,
  EPERM: NO_ACCESS,
  EROFS: "the file system is read-only; choose another data folder",
  ENOTDIR: NOT_A_FOLDER,
  EEXIST: NOT_A_FOLDER,
  EMFILE: "too many files are open; raise `ulimit -n`",
  ENFILE: "the system has too many files open; raise `fs.file-max`"
}

const describe = (verb: string, path: string, { code, message }: NodeJS.ErrnoException): string =>
  `Cannot ${verb} ${path}: ${EXPLANATIONS[code ?? ""] ?? message}`

const failed = (verb: string, path: string, cause: unknown): StorageError =>
  new StorageError({ reason: "Failed", message: describe(verb, path, cause as NodeJS.ErrnoException) })

const guarded = <A>(verb: string, path: string, call: () => A): A => {
  try {
    return call()
  } catch (cause) {
    throw failed(verb, path, cause)
  }
}

/** For a call that needs a descriptor. If there is none, idle files are closed for it. */
const withDescriptor = <A>(verb: string, path: string, call: () => A): A => {
  try {
    return call()
  } catch (cause) {
    if (!isShortage(cause)) throw failed(verb, path, cause)
    relieveShortage()
    return guarded(verb, path, call)
  }
}

/** It cannot be interrupted, since the descriptor must outlive the call. */
const syncWith = (call: typeof fs.fsync, fd: number, path: string): Effect.Effect<void, StorageError> =>
  Effect.uninterruptible(Effect.callback((resume) =>
    call(fd, (cause) =>
      resume(
        cause === null
          ? Effect.void
          : Effect.fail(new StorageError({ reason: "UnknownOutcome", message: describe("sync", path, cause) }))
      ))
  ))

/** A close reports only write errors, and syncs are what we learn those from. */
const close = (fd: number): void => {
  try {
    fs.closeSync(fd)
  } catch {}
}

const open = (path: string, { create }: { readonly create: boolean }): DiskFile => {
  const flags = fs.constants.O_RDWR | (create ? fs.constants.O_CREAT : 0)
  const fd = withDescriptor("open", path, () => fs.openSync(path, flags))
  return {
    fd,
    isScarce: noteDescriptor(fd),
    read: (position, length) =>
      guarded("read", path, () => {
        const bytes = Buffer.allocUnsafeSlow(length)
        for (let done = 0, last; done < length; done += last) {
          last = fs.readSync(fd, bytes, done, length - done, position + done)
          if (last === 0) return Uint8Array.from(bytes.subarray(0, done))
        }
        return bytes
      }),
    write: (position, bytes) =>
      guarded("write", path, () => {
        for (let done = 0; done < bytes.length;) {
          done += fs.writeSync(fd, bytes, done, bytes.length - done, position + done)
        }
      }),
    truncate: (sizeBytes) => guarded("truncate", path, () => fs.ftruncateSync(fd, sizeBytes)),
    sync: syncWith(fs.fdatasync, fd, path),
    tryLock: () => loadSyscalls()?.tryLock(fd),
    close: () => close(fd),
    closeInBackground: () => fs.close(fd, () => {})
  }
}

const list = (path: string): ReadonlyArray<string> =>
  withDescriptor(
    "list",
    path,
    () => fs.statSync(path, { throwIfNoEntry: false })?.isDirectory() ? fs.readdirSync(path) : []
  )

const syncDirectory: Disk["Service"]["syncDirectory"] = (path, change = () => {}) =>
  // Windows cannot sync a directory, and journals its names by itself.
  process.platform === "win32" ? attempt(change) : Effect.acquireUseRelease(
    attempt(() => withDescriptor("open", path, () => fs.openSync(path, "r"))),
    (fd) => Effect.uninterruptible(Effect.andThen(attempt(change), syncWith(fs.fsync, fd, path))),
    (fd) => Effect.sync(() => close(fd))
  )

/** Node's own recursion would fill its threads with all of a folder's files at once. */
const removeTree = Effect.fnUntraced(
  function*(path: string, largeRemovals: Semaphore.Semaphore): Effect.fn.Return<void, StorageError> {
    const stats = yield* attempt(() => guarded("inspect", path, () => fs.lstatSync(path, { throwIfNoEntry: false })))
    if (stats === undefined) return
    if (stats.isDirectory()) {
      yield* Effect.forEach(yield* attempt(() => list(path)), (name) => removeTree(join(path, name), largeRemovals), {
        concurrency: FOLDER_REMOVALS_AT_ONCE_MAX,
        discard: true
      })
    }
    const remove = stats.isDirectory() ? fs.rmdir : fs.unlink
    const removal = Effect.uninterruptible(
      Effect.callback<void, StorageError>((resume) =>
        remove(
          path,
          (cause) =>
            resume(cause === null || cause.code === "ENOENT" ? Effect.void : Effect.fail(failed("remove", path, cause)))
        )
      )
    )
    yield* stats.size < LARGE_FILE_BYTES ? removal : largeRemovals.withPermit(removal)
  }
)

export const NodeDisk: Layer.Layer<Disk> = Layer.effect(
  Disk,
  Effect.gen(function*() {
    const largeRemovals = yield* Semaphore.make(LARGE_REMOVALS_AT_ONCE_MAX)
    const caches: Array<() => void> = []
    yield* onShortage(() => caches.forEach((giveBack) => giveBack()))
    return Disk.of({
      open,
      status: (path) => {
        const stats = guarded("inspect", path, () => fs.statSync(path, { throwIfNoEntry: false }))
        return stats && { sizeBytes: stats.size, modifiedAtMs: Math.floor(stats.mtimeMs) }
      },
      list,
      makeDirectory: (path) => guarded("create", path, () => void fs.mkdirSync(path, { recursive: true })),
      rename: (from, to) => guarded("rename", from, () => fs.renameSync(from, to)),
      remove: (path) => removeTree(path, largeRemovals),
      syncDirectory,
      get descriptorsMax() {
        return descriptorLimit()
      },
      onShortage: (giveBack) => void caches.push(giveBack)
    })
  })
)
