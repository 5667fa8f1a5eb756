/** With no authorizer, anyone may do all that can be done to a group. Each operation is a bit, by its ACL code. */
const Operation = { Read: 3, Delete: 6, Describe: 8, DescribeConfigs: 10, AlterConfigs: 11 }

const GROUP_OPERATIONS = Object.values(Operation).reduce((bits, code) => bits | 1 << code, 0)

export const withOperations = <G extends { readonly errorCode: number }>(group: G, isAsked: boolean): G =>
  isAsked && group.errorCode === 0 ? { ...group, authorizedOperations: GROUP_OPERATIONS } : group
