import type { Rights } from "../../core/access/Rights.ts"

/** Anyone may ask, but only a client that may describe the cluster is told. */
export const clusterOperations = (rights: Rights): number =>
  rights.has("Describe", "Cluster") ? rights.operationsOn("Cluster") : 0
