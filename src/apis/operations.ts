/** What a client may do, as a bit for each of Kafka's ACL operations. With no authorizer, that is all that applies. */

const Operation = {
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12
}

const bitsOf = (...names: Array<keyof typeof Operation>): number =>
  names.reduce((bits, name) => bits | 1 << Operation[name], 0)

const COMMON = bitsOf("Create", "Alter", "Describe", "DescribeConfigs", "AlterConfigs")

export const TOPIC_OPERATIONS: number = COMMON | bitsOf("Read", "Write", "Delete")
export const CLUSTER_OPERATIONS: number = COMMON | bitsOf("ClusterAction", "IdempotentWrite")
