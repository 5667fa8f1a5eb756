/** A loopback proxy that stands between one broker and one server, and fails as the test says. */
import * as Effect from "effect/Effect"
import { connect, createServer, type Socket } from "node:net"
import { HOST } from "./servers.ts"

type Trap = "lose the answer" | "lose the request" | "delay the request"

export const startProxy = async (firstPort: number) => {
  const sockets = new Set<Socket>()
  const forgotten = new WeakSet<Socket>()
  let targetPort = firstPort
  /** The first line of an HTTP request that is being delayed. Further tries of it are swallowed meanwhile. */
  let delayedLine: string | undefined
  let mode: "open" | "refusing" | "silent" = "open"
  let armed: { marker: string; trap: Trap; sprung: (deliver: () => Promise<void>) => void } | undefined

  const server = createServer({ noDelay: true }, (client) => {
    if (mode === "refusing") return void client.destroy()
    const upstream = connect({ host: HOST, port: targetPort, noDelay: true })
    let sprung: Trap | undefined
    const held: Array<Buffer> = []
    for (const socket of [client, upstream]) {
      sockets.add(socket)
      socket.on("error", () => {}).on("close", () => sockets.delete(socket))
    }
    upstream.on("close", () => client.destroy())
    client.on("close", () => sprung === "delay the request" || upstream.destroy())

    const deliver = () =>
      new Promise<void>((resolve) => {
        upstream.once("data", () => resolve()).once("close", () => resolve())
        upstream.write(Buffer.concat(held))
        sprung = delayedLine = undefined
      })
    client.on("data", (bytes) => {
      if (delayedLine !== undefined && bytes.includes(delayedLine)) forgotten.add(client)
      if (armed !== undefined && bytes.includes(armed.marker)) {
        sprung = armed.trap
        if (sprung === "delay the request") delayedLine = /^.* HTTP\/1\.1/.exec(bytes.toString("latin1"))?.[0]
        armed.sprung(deliver)
        armed = undefined
      }
      if (sprung === "lose the request") client.destroy()
      else if (sprung === "delay the request") held.push(bytes)
      else if (mode === "open" && !forgotten.has(client)) upstream.write(bytes)
    })
    upstream.on("data", (bytes) => {
      if (sprung === "lose the answer") client.destroy()
      else if (mode === "open" && !forgotten.has(client)) client.write(bytes)
    })
  })
  await new Promise<void>((resolve) => server.listen(0, HOST, resolve))
  const reset = () => sockets.forEach((socket) => socket.destroy())

  return {
    port: server.address().port,
    /** Ends every connection, and each new one. */
    refuse: () => {
      mode = "refusing"
      reset()
    },
    /** Swallows everything, as a cut cable does. */
    silence: () => void (mode = "silent"),
    /** Swallows everything on the connections that it has, as a firewall that has lost its state does. New ones work. */
    forget: () => sockets.forEach((socket) => forgotten.add(socket)),
    /** New connections go there, as when a name gets another address. */
    pointAt: (port: number) => void (targetPort = port),
    reset,
    restore: () => {
      if (mode === "silent") reset()
      mode = "open"
    },
    /** Catches the next request that holds `marker`. Once it has, it yields a way to deliver one that was delayed. */
    trap: (marker: string, trap: Trap) =>
      new Promise<() => Promise<void>>((sprung) => armed = { marker, trap, sprung }),
    close: () => {
      server.close()
      reset()
    }
  }
}

export const proxyTo = (targetPort: number) =>
  Effect.acquireRelease(Effect.promise(() => startProxy(targetPort)), (proxy) => Effect.sync(proxy.close))
