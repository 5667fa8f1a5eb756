/** The ACLs in force, arranged so that a decision looks only at those for its own resource and principal. */
import { BlockList, isIP } from "node:net"
import { type Acl, EVERY_PRINCIPAL, Operation, type ResourceType, WILDCARD } from "../../schema/access.ts"

type HostTest = (address: string) => boolean

const everyHost: HostTest = () => true
const familyOf = (address: string) => isIP(address) === 6 ? "ipv6" : "ipv4"

/**
 * An ACL's host is `*`, an address or a subnet. Addresses are compared by value, since IPv6 has many spellings.
 * Undefined for anything else, such as a host's name: no client would ever match it.
 */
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

const EVERY_OPERATION = -1

/** A set of operations, as the protocol carries it: a bit for each, by its code. */
export const bitsOf = (...operations: ReadonlyArray<Operation>): number =>
  operations.reduce((bits, operation) => bits | 1 << Operation[operation], 0)

const IMPLIED: Partial<Record<Operation, Operation>> = {
  Read: "Describe",
  Write: "Describe",
  Delete: "Describe",
  Alter: "Describe",
  AlterConfigs: "DescribeConfigs"
}

/** Whoever is allowed to use a thing may describe it. A denial implies nothing. */
const operationsOf = ({ operation, permission }: Acl): number => {
  if (operation === "All") return EVERY_OPERATION
  return bitsOf(operation, permission === "Allow" ? IMPLIED[operation] ?? operation : operation)
}

const COMMON = bitsOf("Describe", "DescribeConfigs", "AlterConfigs")

/** What can be done to each type of resource for which a response lists the authorised operations. */
export const APPLICABLE = {
  Topic: COMMON | bitsOf("Read", "Write", "Create", "Delete", "Alter"),
  Group: COMMON | bitsOf("Read", "Delete"),
  Cluster: COMMON | bitsOf("Create", "Alter", "ClusterAction", "IdempotentWrite")
} satisfies Partial<Record<ResourceType, number>>

export interface Subject {
  readonly principal: string
  readonly remoteAddress: string
}

interface Rule {
  readonly operations: number
  readonly coversHost: HostTest
}

/** ACLs by some key. A key that has none is dropped. */
class Shelves<Key> extends Map<Key, Map<Acl, Rule>> {
  put(key: Key, acl: Acl, rule: Rule): void {
    this.set(key, (this.get(key) ?? new Map<Acl, Rule>()).set(acl, rule))
  }

  take(key: Key, acl: Acl): void {
    this.get(key)?.delete(acl)
    if (this.get(key)?.size === 0) this.delete(key)
  }
}

/** By a pattern's name, and then by principal. */
type Patterns = Map<string, Shelves<string>>

interface OfType {
  readonly Literal: Patterns
  readonly Prefixed: Patterns
  /** A name is looked up once for each length that some prefix has. */
  readonly byPrefixLength: Shelves<number>
  readonly byPrincipal: Shelves<string>
}

const NO_HOST: HostTest = () => false

export class AclIndex {
  readonly #byType = new Map<ResourceType, OfType>()
  readonly #withoutAcls: number

  /** `isOpenByDefault` is for resources that no ACL covers. */
  constructor(isOpenByDefault: boolean) {
    this.#withoutAcls = isOpenByDefault ? EVERY_OPERATION : 0
  }

  #ofType(type: ResourceType): OfType {
    const known = this.#byType.get(type)
    if (known !== undefined) return known
    const added = {
      Literal: new Map(),
      Prefixed: new Map(),
      byPrefixLength: new Shelves<number>(),
      byPrincipal: new Shelves<string>()
    }
    this.#byType.set(type, added)
    return added
  }

  /** In the units of `Steps`. */
  get decisionCost(): number {
    let lookups = 0
    for (const { byPrefixLength } of this.#byType.values()) lookups = Math.max(lookups, byPrefixLength.size)
    return 1 + lookups / 4
  }

  add(acl: Acl): void {
    const { [acl.patternType]: patterns, byPrefixLength, byPrincipal } = this.#ofType(acl.resourceType)
    const rule = { operations: operationsOf(acl), coversHost: hostTest(acl.host) ?? NO_HOST }
    const pattern = patterns.get(acl.resourceName) ?? new Shelves()
    patterns.set(acl.resourceName, pattern)
    pattern.put(acl.principal, acl, rule)
    byPrincipal.put(acl.principal, acl, rule)
    if (acl.patternType === "Prefixed") byPrefixLength.put(acl.resourceName.length, acl, rule)
  }

  /** Takes the very object that was added. */
  delete(acl: Acl): void {
    const { [acl.patternType]: patterns, byPrefixLength, byPrincipal } = this.#ofType(acl.resourceType)
    const pattern = patterns.get(acl.resourceName)
    pattern?.take(acl.principal, acl)
    if (pattern?.size === 0) patterns.delete(acl.resourceName)
    byPrincipal.take(acl.principal, acl)
    byPrefixLength.take(acl.resourceName.length, acl)
  }

  /** What the subject may do to a resource: all that some ACL allows and none denies. */
  operationsOn({ principal, remoteAddress }: Subject, type: ResourceType, name: string): number {
    const { byPrefixLength, Literal, Prefixed } = this.#ofType(type)
    const covering = [Literal.get(name), Literal.get(WILDCARD)]
    for (const length of byPrefixLength.keys()) {
      if (length <= name.length) covering.push(Prefixed.get(name.slice(0, length)))
    }
    if (covering.every((pattern) => pattern === undefined)) return this.#withoutAcls

    const found = { Allow: 0, Deny: 0 }
    for (const pattern of covering) {
      for (const rules of [pattern?.get(principal), pattern?.get(EVERY_PRINCIPAL)]) {
        rules?.forEach(({ coversHost, operations }, { permission }) => {
          if (coversHost(remoteAddress)) found[permission] |= operations
        })
      }
    }
    return found.Allow & ~found.Deny
  }

  /** Whether some resource of the type, existing or not, is open to the subject for one of `operations`. */
  allowsSome(subject: Subject, type: ResourceType, operations: number): boolean {
    const isOpen = (name: string): boolean => (this.operationsOn(subject, type, name) & operations) !== 0
    // Only the wildcard covers the empty name, and only a prefix covers itself with a NUL behind it.
    if (isOpen("")) return true
    for (const principal of [subject.principal, EVERY_PRINCIPAL]) {
      for (const [{ patternType, resourceName }, rule] of this.#ofType(type).byPrincipal.get(principal) ?? []) {
        if ((rule.operations & operations) === 0) continue
        if (isOpen(patternType === "Literal" ? resourceName : `${resourceName}\0`)) return true
      }
    }
    return false
  }
}
