/** The broker's settings for running as one of a cluster. */
export const clusterTable = {}
