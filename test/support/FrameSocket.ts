/** A client socket that sends bytes and receives length-prefixed frames. */
import * as Effect from "effect/Effect"
import { once } from "node:events"
import { connect, type Socket } from "node:net"

export const framed = (content: Uint8Array | string) => {
  const bytes = Buffer.from(content)
  const prefix = Buffer.alloc(4)
  prefix.writeInt32BE(bytes.length)
  return Buffer.concat([prefix, bytes])
}

export class FrameSocket {
  readonly socket: Socket
  /** Frames that have arrived and that `next` has not taken. */
  readonly frames: Array<Buffer> = []
  readonly closed: Promise<void>
  isClosed = false
  #chunks: Array<Buffer> = []
  #size = 0
  #wanted = 4
  #waiting: Array<() => void> = []

  constructor(socket: Socket) {
    this.socket = socket
    socket.on("data", (chunk: Buffer) => this.#receive(chunk)).on("error", () => {})
    this.closed = new Promise((resolve) =>
      socket.on("close", () => {
        this.isClosed = true
        this.#wake()
        resolve()
      })
    )
  }

  static async open(port: number, localAddress?: string) {
    const socket = connect({ port, host: "127.0.0.1", noDelay: true, ...localAddress && { localAddress } })
    const opened = new FrameSocket(socket)
    await once(socket, "connect")
    return opened
  }

  #wake() {
    for (const resume of this.#waiting.splice(0)) resume()
  }

  #receive(chunk: Buffer) {
    this.#chunks.push(chunk)
    this.#size += chunk.length
    if (this.#size < this.#wanted) return
    let bytes = Buffer.concat(this.#chunks)
    while (bytes.length >= (this.#wanted = bytes.length < 4 ? 4 : 4 + bytes.readInt32BE())) {
      this.frames.push(bytes.subarray(4, this.#wanted))
      bytes = bytes.subarray(this.#wanted)
    }
    this.#chunks = [bytes]
    this.#size = bytes.length
    this.#wake()
  }

  /** Rejects if the connection closes first. */
  async next(): Promise<Buffer> {
    while (this.frames.length === 0) {
      if (this.isClosed) throw new Error("The connection closed")
      await new Promise<void>((resume) => this.#waiting.push(resume))
    }
    return this.frames.shift()!
  }
}

export const openSocket = (port: number, localAddress?: string) =>
  Effect.acquireRelease(
    Effect.promise(() => FrameSocket.open(port, localAddress)),
    ({ socket }) => Effect.sync(() => socket.destroy())
  )
