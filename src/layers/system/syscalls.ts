/** The few system calls that Node lacks. No other module touches native code through koffi. */
import type * as Koffi from "koffi"
import { createRequire } from "node:module"

export interface Syscalls {
  /** A second descriptor for the same socket, which child processes do not inherit. Negative on failure. */
  readonly duplicate: (fd: number) => number
  /** Locks a file until its descriptor closes, as it does in a crash. False if another holds the lock. */
  readonly tryLock: (fd: number) => boolean
  readonly setBufferBytes: (fd: number, direction: "send" | "receive", bytes: number) => void
  /** Yields the bytes sent, and no more than 0 if the socket takes none. Linux only. */
  readonly sendfile: ((socketFd: number, fileFd: number, position: number, bytes: number) => number) | undefined
}

const PLATFORMS = {
  linux: { libc: "libc.so.6", dupCloseOnExec: 1030, socketLevel: 1, send: 7, receive: 8 },
  darwin: { libc: "libSystem.B.dylib", dupCloseOnExec: 67, socketLevel: 0xffff, send: 0x1001, receive: 0x1002 }
}
const LOCK_EXCLUSIVE_WITHOUT_WAITING = 2 | 4

type Call = (...args: ReadonlyArray<unknown>) => number

const bind = (platform: keyof typeof PLATFORMS): Syscalls => {
  const constants = PLATFORMS[platform]
  const libc = (createRequire(import.meta.url)("koffi") as typeof Koffi).load(constants.libc)
  const fcntl: Call = libc.func("int fcntl(int, int, ...)")
  const flock: Call = libc.func("int flock(int, int)")
  const setsockopt: Call = libc.func("int setsockopt(int, int, int, void *, unsigned int)")
  const sendfile: Call | undefined = platform === "linux"
    ? libc.func("long sendfile64(int, int, void *, size_t)")
    : undefined
  const offset = new BigInt64Array(1)

  return {
    duplicate: (fd) => fcntl(fd, constants.dupCloseOnExec, "int", 0),
    tryLock: (fd) => flock(fd, LOCK_EXCLUSIVE_WITHOUT_WAITING) === 0,
    setBufferBytes: (fd, direction, bytes) => {
      setsockopt(fd, constants.socketLevel, constants[direction], Int32Array.of(bytes), Int32Array.BYTES_PER_ELEMENT)
    },
    sendfile: sendfile && ((socketFd, fileFd, position, bytes) => {
      offset[0] = BigInt(position)
      return sendfile(socketFd, fileFd, offset, bytes)
    })
  }
}

export const hasSyscalls: boolean = process.platform in PLATFORMS

let loaded: Syscalls | undefined

/** Loaded on first use. Undefined anywhere but on Linux and macOS. */
export const loadSyscalls = (): Syscalls | undefined =>
  hasSyscalls ? loaded ??= bind(process.platform as keyof typeof PLATFORMS) : undefined
