/** What lies under one of Node's sockets: its descriptor, and the memory that the kernel holds for it. */
import type { Socket } from "node:net"
import { loadSyscalls } from "../system/syscalls.ts"

/**
 * Left alone, the kernel takes megabytes for each client that does not read, until TCP has no memory for any process.
 * A small send buffer would slow a long link. This does not, since it leaves out the bytes that are on their way.
 */
export const UNSENT_BYTES_MAX = 64 * 1024

/** Node has no public way to ask. Windows and Deno have none to give. */
export const descriptorOf = (socket: Socket): number | undefined => {
  const fd = (socket as unknown as { _handle?: { fd?: number } | null })._handle?.fd
  return fd !== undefined && fd >= 0 ? fd : undefined
}

export class KernelSocket {
  readonly fd: number | undefined
  readonly #socket: Socket
  #writtenBytes = 0

  constructor(socket: Socket) {
    this.#socket = socket
    this.fd = descriptorOf(socket)
  }

  /** Sets the limit once it could be reached, so that a broker with little to say need not load the system calls. */
  beforeWriting(bytes: number): void {
    if (this.#writtenBytes > UNSENT_BYTES_MAX || this.fd === undefined || this.#socket.destroyed) return
    this.#writtenBytes += bytes
    if (this.#writtenBytes > UNSENT_BYTES_MAX) loadSyscalls()?.limitUnsent(this.fd, UNSENT_BYTES_MAX)
  }

  get unreadBytes(): number {
    return this.fd === undefined || this.#socket.destroyed ? 0 : loadSyscalls()?.unreadBytes(this.fd) ?? 0
  }

  /** After an ordinary close, the kernel would keep the unsent part of a response for minutes. */
  reset(): void {
    if (this.fd !== undefined && !this.#socket.destroyed) this.#socket.resetAndDestroy()
  }
}
