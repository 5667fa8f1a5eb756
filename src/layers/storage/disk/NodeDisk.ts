/** The real file system. Every error names the path, the cause and, where there is one, the cure. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as fs from "node:fs"
import { Disk, type DiskFile } from "../../../services/log/Disk.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import { loadSyscalls } from "../../system/syscalls.ts"
import { attempt } from "../attempt.ts"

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
  EMFILE: "too many files are open; raise `ulimit -n`"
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
  const fd = guarded("open", path, () => fs.openSync(path, fs.constants.O_RDWR | (create ? fs.constants.O_CREAT : 0)))
  return {
    fd,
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

export const NodeDisk: Layer.Layer<Disk> = Layer.succeed(Disk, {
  open,
  status: (path) => {
    const stats = guarded("inspect", path, () => fs.statSync(path, { throwIfNoEntry: false }))
    return stats && { sizeBytes: stats.size, modifiedAtMs: Math.floor(stats.mtimeMs) }
  },
  list: (path) =>
    guarded(
      "list",
      path,
      () => fs.statSync(path, { throwIfNoEntry: false })?.isDirectory() ? fs.readdirSync(path) : []
    ),
  makeDirectory: (path) => guarded("create", path, () => void fs.mkdirSync(path, { recursive: true })),
  rename: (from, to) => guarded("rename", from, () => fs.renameSync(from, to)),
  remove: (path) =>
    Effect.uninterruptible(Effect.tryPromise({
      try: () => fs.promises.rm(path, { recursive: true, force: true }),
      catch: (cause) => failed("remove", path, cause)
    })),
  syncDirectory: (path) =>
    // Windows cannot sync a directory, and journals its names by itself.
    process.platform === "win32" ? Effect.void : Effect.acquireUseRelease(
      attempt(() => guarded("open", path, () => fs.openSync(path, "r"))),
      (fd) => syncWith(fs.fsync, fd, path),
      (fd) => Effect.sync(() => close(fd))
    )
})
