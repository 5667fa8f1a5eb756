import { isIP } from "node:net"

const HOST_HEADER = /^(?:\[([^\]]+)\]|([^:]+))(?::\d*)?$/

const nameIn = (host: string): string | undefined => {
  const match = HOST_HEADER.exec(host.toLowerCase())
  return match?.[1] ?? match?.[2]
}

/**
 * Whether a Host header means this broker. A web page can point a name of its own at a loopback port, and then read
 * from it as from its own site. It can do that neither with an address, nor with a name that is not its own.
 */
export const isOwnHost = (header: string, names: ReadonlyArray<string>): boolean => {
  const name = nameIn(header)
  return name !== undefined && (name === "localhost" || isIP(name) !== 0 || names.map(nameIn).includes(name))
}
