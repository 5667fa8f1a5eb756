/** Sets of operations, as the protocol carries them: a bit for each, by its code. */
import { type Acl, Operation, type ResourceType } from "../../schema/access/Acl.ts"

export const EVERY_OPERATION = -1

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
export const operationsOf = ({ operation, permission }: Acl): number => {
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
