import { describe, expect, it } from "@effect/vitest"
import * as Result from "effect/Result"
import { AclIndex } from "../../../src/security/state/AclIndex.ts"
import { RightsByAcl } from "../../../src/security/state/Rights.ts"
import { fromWire } from "../../../src/security/wireAcls.ts"
import { range, seeded } from "../../log/support.ts"
import { acl } from "./support.ts"

const parsed = (...words) => Result.getOrThrow(fromWire(acl(...words)))

const rightsUnder = (acls, { isOpen = false, remoteAddress = "10.1.2.3" } = {}) => {
  const index = new AclIndex(isOpen)
  for (const each of acls) index.add(typeof each === "string" ? parsed("alice", each) : each)
  return new RightsByAcl(index, { principal: "User:alice", remoteAddress })
}

describe("reading the topic orders", () => {
  it.each([
    [[], false],
    [["Allow Read Topic orders"], true],
    [["Allow All Topic orders"], true],
    [["Allow Read Topic *"], true],
    [["Allow Read Topic ord..."], true],
    [["Allow Read Topic orders..."], true],
    [["Allow Read Topic orders2..."], false],
    [["Allow Read Topic ord"], false],
    [["Allow Read Topic *..."], false],
    [["Allow Read Group orders"], false],
    [["Allow Write Topic orders", "Allow All Cluster"], false],
    [["Allow Read Topic orders", "Deny Read Topic o..."], false],
    [["Allow Read Topic orders", "Deny All Topic *"], false],
    [["Allow Read Topic orders", "Deny Describe Topic orders"], true],
    [[parsed("bob", "Allow Read Topic orders")], false],
    [[parsed("*", "Allow Read Topic orders")], true],
    [["Allow Read Topic orders", parsed("*", "Deny Read Topic orders")], false]
  ])("under %j is %s", (acls, isAllowed) => expect(rightsUnder(acls).has("Read", "Topic", "orders")).toBe(isAllowed))

  it.each([
    ["10.1.2.3", "10.1.2.3", true],
    ["10.1.2.3", "10.1.2.30", false],
    ["10.0.0.0/8", "10.1.2.3", true],
    ["10.0.0.0/16", "10.1.2.3", false],
    ["0:0:0:0:0:0:0:1", "::1", true],
    ["2001:DB8::/32", "2001:db8::7", true],
    ["2001:db8::/32", "10.1.2.3", false]
  ])("under an ACL for the host %s, from %s, is %s", (host, remoteAddress, isAllowed) => {
    const rights = rightsUnder([parsed("alice", "Allow Read Topic orders", host)], { remoteAddress })
    expect(rights.has("Read", "Topic", "orders")).toBe(isAllowed)
  })

  it("is open by default only while no ACL, whoever it is for, covers the topic", () => {
    const mayRead = (acls) => rightsUnder(acls, { isOpen: true }).has("Read", "Topic", "orders")
    expect(mayRead([parsed("bob", "Deny All Topic other"), parsed("bob", "Deny All Group *")])).toBe(true)
    for (const name of ["orders", "o...", "*"]) {
      expect(mayRead([parsed("bob", `Allow Write Topic ${name}`)])).toBe(false)
    }
  })
})

it("lets an allowance imply Describe, and a denial imply nothing", () => {
  const rights = rightsUnder(["Allow Write Topic t", "Allow AlterConfigs Topic t", "Deny Write Topic t"])
  expect(rights.operationsOn("Topic", "t")).toBe(1 << 8 | 1 << 10 | 1 << 11)
})

it.each([
  [[], false],
  [["Allow Read Topic t"], false],
  [["Allow Write Topic t"], true],
  [["Allow Write Topic t", "Deny Write Topic t"], false],
  [["Allow Write Topic t...", "Deny Write Topic t"], true],
  [["Allow Write Topic team...", "Deny Write Topic t..."], false],
  [["Allow Write Topic *", "Deny Write Topic t..."], true],
  [["Allow Write Topic t", "Deny All Topic *"], false]
])(
  "under %j, writing to some topic is %s",
  (acls, isAllowed) => expect(rightsUnder(acls).hasOnSome("Write", "Topic")).toBe(isAllowed)
)

it("decides as a look at every ACL would, however they come and go", () => {
  const random = seeded(8)
  const pick = (...choices) => choices[Math.floor(random() * choices.length)]
  const index = new AclIndex(true)
  const rights = new RightsByAcl(index, { principal: "User:alice", remoteAddress: "::1" })
  const acls = []
  for (const _ of range(3000)) {
    if (random() * 8 < acls.length) index.delete(acls.splice(Math.floor(random() * acls.length), 1)[0])
    else {
      const words = `${pick("Allow", "Deny")} ${pick("Read", "Write")} Topic ${pick("a", "ab", "b", "*")}${
        pick("", "...")
      }`
      acls.push(parsed(pick("alice", "bob", "*"), words))
      index.add(acls.at(-1))
    }
    const name = pick("a", "ab", "abc", "b", "c")
    const covering = acls.filter(({ patternType, resourceName }) =>
      patternType === "Prefixed" ? name.startsWith(resourceName) : [name, "*"].includes(resourceName)
    )
    const own = covering.filter(({ operation, principal }) => operation === "Read" && principal !== "User:bob")
    const isAllowed = covering.length === 0 || (own.length > 0 && own.every(({ permission }) => permission === "Allow"))
    expect(rights.has("Read", "Topic", name)).toBe(isAllowed)
  }
})
