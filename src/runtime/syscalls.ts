/**
 * The few system calls that Node lacks. No other module touches native code through koffi. The broker can run without
 * any of them, so one that is not to be had is no error.
 */
import type * as Koffi from "koffi"
import { closeSync } from "node:fs"
import { createRequire } from "node:module"

interface Syscalls {
  /** A second descriptor for the same socket, which child processes do not inherit. Negative on failure. */
  readonly duplicate: (fd: number) => number
  /** Has the kernel make room for so many descriptors, on another thread. Only Linux needs it. */
  readonly growDescriptorTable: (size: number) => void
  /** Locks a file until its descriptor closes, as it does in a crash. False if another holds the lock. */
  readonly tryLock: (fd: number) => boolean
  readonly setBufferBytes: (fd: number, direction: "send" | "receive", bytes: number) => void
  /** The socket takes no more while so many bytes wait to be sent. Those already on their way do not count. */
  readonly limitUnsent: (fd: number, bytes: number) => void
  /** What has arrived on a socket and waits to be read. */
  readonly unreadBytes: (fd: number) => number | undefined
  /** What waits to be sent. Only Linux tells. */
  readonly unsentBytes: (fd: number) => number | undefined
  /** Yields the bytes sent: 0 if the socket is full, and fewer if the call fails in any other way. Linux only. */
  readonly sendfile: ((socketFd: number, fileFd: number, position: number, bytes: number) => number) | undefined
}

const PLATFORMS = {
  linux: { dupCloseOnExec: 1030, socketLevel: 1, send: 7, receive: 8, unsentLimit: 25, unread: 0x541b },
  darwin: {
    dupCloseOnExec: 67,
    socketLevel: 0xffff,
    send: 0x1001,
    receive: 0x1002,
    unsentLimit: 0x201,
    unread: 0x4004667f
  }
}
const STANDARD_ERROR = 2
const TCP_LEVEL = 6
const LINUX_UNSENT = 0x894b
const LOCK_EXCLUSIVE_WITHOUT_WAITING = 2 | 4

type Call = (...args: ReadonlyArray<unknown>) => number

/** glibc's name for the call with a 64-bit offset comes first. On musl every offset has 64 bits, and only the other is there. */
const findSendfile = (libc: Koffi.LibraryHandle): Call | undefined => {
  for (const name of ["sendfile64", "sendfile"]) {
    try {
      return libc.func(`long ${name}(int, int, void *, size_t)`)
    } catch {}
  }
  return undefined
}

const bind = (platform: keyof typeof PLATFORMS): Syscalls => {
  const constants = PLATFORMS[platform]
  const koffi = createRequire(import.meta.url)("koffi") as typeof Koffi
  // The C library that the process already has, whatever its name.
  const libc = koffi.load(null)
  const fcntl: Call = libc.func("int fcntl(int, int, ...)")
  const ioctl: Call = libc.func("int ioctl(int, unsigned long, ...)")
  const flock: Call = libc.func("int flock(int, int)")
  const setsockopt: Call = libc.func("int setsockopt(int, int, int, void *, unsigned int)")
  const sendfile = platform === "linux" ? findSendfile(libc) : undefined
  const offset = new BigInt64Array(1)
  const setOption = (fd: number, level: number, option: number, value: number): void =>
    void setsockopt(fd, level, option, Int32Array.of(value), Int32Array.BYTES_PER_ELEMENT)
  const count = new Int32Array(1)
  const countOf = (fd: number, request: number): number | undefined =>
    ioctl(fd, request, "void *", count) === 0 ? count[0] : undefined

  return {
    duplicate: (fd) => fcntl(fd, constants.dupCloseOnExec, "int", 0),
    growDescriptorTable: (size) => {
      if (platform !== "linux") return
      // A variadic call cannot be made on another thread.
      libc.func("int fcntl(int, int, int)").async(
        STANDARD_ERROR,
        constants.dupCloseOnExec,
        size - 1,
        (_: unknown, fd: number) => fd >= 0 && closeSync(fd)
      )
    },
    tryLock: (fd) => flock(fd, LOCK_EXCLUSIVE_WITHOUT_WAITING) === 0,
    setBufferBytes: (fd, direction, bytes) => setOption(fd, constants.socketLevel, constants[direction], bytes),
    limitUnsent: (fd, bytes) => setOption(fd, TCP_LEVEL, constants.unsentLimit, bytes),
    unreadBytes: (fd) => countOf(fd, constants.unread),
    unsentBytes: (fd) => platform === "linux" ? countOf(fd, LINUX_UNSENT) : undefined,
    sendfile: sendfile && ((socketFd, fileFd, position, bytes) => {
      offset[0] = BigInt(position)
      const sent = sendfile(socketFd, fileFd, offset, bytes)
      return sent < 0 && koffi.errno() === koffi.os.errno["EAGAIN"] ? 0 : sent
    })
  }
}

/** The calls, or why there are none. */
let loaded: Syscalls | string | undefined

const load = (): Syscalls | string => {
  if (!(process.platform in PLATFORMS)) return `they are not known for ${process.platform}`
  try {
    return bind(process.platform as keyof typeof PLATFORMS)
  } catch (error) {
    return String(error).split("\n", 1)[0]
  }
}

/** Loaded on first use, which takes about 10 ms. */
export const loadSyscalls = (): Syscalls | undefined => typeof (loaded ??= load()) === "string" ? undefined : loaded

export const whyNoSyscalls = (): string | undefined => typeof (loaded ??= load()) === "string" ? loaded : undefined
