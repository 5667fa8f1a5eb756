/** What `servers.mjs` takes from the cluster tests, as one module. */
export * from "../cluster/support/servers.ts"
export { killChildren } from "../interop/support/process.ts"
export { removeScratchFolders } from "../interop/support/scratch.ts"
