/** One PostgreSQL and one SeaweedFS for the whole run. Each test has a database and a prefix of its own. */
import { removeScratchFolders } from "../../interop/support/scratch.ts"
import { startPostgresWith, startSeaweed } from "./servers.ts"

/** It makes hundreds of databases and never crashes. A test that crashes a server starts its own, which syncs. */
const startPostgres = () => startPostgresWith({ settings: { fsync: "off" } })

export default async ({ provide }) => {
  const servers = []
  const stop = async () => {
    await Promise.all(servers.map((server) => server.stop()))
    removeScratchFolders()
  }
  try {
    for (const start of [startPostgres, startSeaweed]) servers.push(await start())
  } catch (error) {
    await stop()
    throw error
  }
  provide("ports", { postgres: servers[0].port, s3: servers[1].port })
  return stop
}
