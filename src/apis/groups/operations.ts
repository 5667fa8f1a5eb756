import type { Rights } from "../../core/access/Rights.ts"

/** Adds to a group's description what the client may do to it, if the client has asked. */
export const withOperations = <G extends { readonly errorCode: number; readonly groupId: string }>(
  group: G,
  request: { readonly includeAuthorizedOperations: boolean },
  rights: Rights
): G =>
  request.includeAuthorizedOperations && group.errorCode === 0
    ? { ...group, authorizedOperations: rights.operationsOn("Group", group.groupId) }
    : group
