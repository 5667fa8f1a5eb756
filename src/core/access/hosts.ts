/** An ACL's host is `*`, an address or a subnet. Addresses are compared by value, since IPv6 has many spellings. */
import { BlockList, isIP } from "node:net"
import { WILDCARD } from "../../schema/access/Acl.ts"

export type HostTest = (address: string) => boolean

const everyHost: HostTest = () => true
const familyOf = (address: string) => isIP(address) === 6 ? "ipv6" : "ipv4"

/** Undefined for anything else, such as a host's name: no client would ever match it. */
export const hostTest = (host: string): HostTest | undefined => {
  if (host === WILDCARD) return everyHost
  const [, address = "", prefix] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(host) ?? []
  const addressBits = familyOf(address) === "ipv6" ? 128 : 32
  const prefixBits = Number(prefix ?? addressBits)
  if (isIP(address) === 0 || prefixBits > addressBits) return undefined
  const subnet = new BlockList()
  subnet.addSubnet(address, prefixBits, familyOf(address))
  return (client) => subnet.check(client, familyOf(client))
}
