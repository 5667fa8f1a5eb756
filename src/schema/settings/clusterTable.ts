/** The broker's settings for running as one of a cluster. */
import { int, long, optional, password, setting, string } from "./Setting.ts"

export const clusterTable = {
  /** It may hold a password, so none of it is ever shown. */
  "cluster.database.url": optional(password),
  "cluster.lease.ms": setting(int(1000, 60_000), 6000),
  "cluster.cache.bytes": setting(long(0), 128 * 2 ** 20),
  /** These two are refused if they hold credentials, and that refusal must not show them either. */
  "cluster.object.store.url": optional(password),
  "cluster.object.store.endpoint": optional(password),
  "cluster.object.store.region": optional(string),
  "cluster.upload.interval.ms": setting(int(0, 5000), 50),
  "inter.broker.listener.name": optional(string),
  "ssl.endpoint.identification.algorithm": setting(string, "https")
}
