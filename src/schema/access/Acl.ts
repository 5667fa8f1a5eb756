/** Kafka's vocabulary of ACLs, with each word's code on the wire. The Catalog stores the words. */
import * as Schema from "effect/Schema"

export const ResourceType = {
  Topic: 2,
  Group: 3,
  Cluster: 4,
  TransactionalId: 5,
  DelegationToken: 6,
  User: 7
} as const
export type ResourceType = keyof typeof ResourceType

export const PatternType = { Literal: 3, Prefixed: 4 } as const

export const Operation = {
  All: 2,
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12,
  CreateTokens: 13,
  DescribeTokens: 14,
  TwoPhaseCommit: 15
} as const
export type Operation = keyof typeof Operation

export const Permission = { Deny: 2, Allow: 3 } as const

/** In a filter, in place of any of the codes above. */
export const ANY = 1
/** In a filter, in place of a pattern type: every pattern that covers the name. */
export const MATCH = 2

/** The one resource of type Cluster. */
export const CLUSTER = "kafka-cluster"
/** As a literal name or as a host. */
export const WILDCARD = "*"
export const EVERY_PRINCIPAL = "User:*"

const wordsOf = <Word extends string>(codes: Readonly<Record<Word, number>>) => Object.keys(codes) as Array<Word>

export const wordOf = <Word extends string>(codes: Readonly<Record<Word, number>>, code: number): Word | undefined =>
  wordsOf(codes).find((word) => codes[word] === code)

export const Acl = Schema.Struct({
  resourceType: Schema.Literals(wordsOf(ResourceType)),
  patternType: Schema.Literals(wordsOf(PatternType)),
  resourceName: Schema.String,
  principal: Schema.String,
  host: Schema.String,
  operation: Schema.Literals(wordsOf(Operation)),
  permission: Schema.Literals(wordsOf(Permission))
})
export type Acl = typeof Acl.Type
