/** The broker's settings for ACLs and quotas. */
export const accessTable = {}
