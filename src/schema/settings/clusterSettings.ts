/** What the settings of a cluster mean together. */
import type { BrokerSettings } from "./BrokerSettings.ts"
import type { Listener } from "./listeners.ts"
import { authenticates } from "./listenerSecurity.ts"
import { quoted } from "./Setting.ts"

export const isClustered = (settings: BrokerSettings): boolean => settings["cluster.database.url"] !== null

const strengthOf = (listener: Listener): number =>
  2 * Number(authenticates(listener)) + Number(listener.tls !== undefined)

/** The one that is named, or else the first of those that are best protected. */
export const peerListener = (settings: BrokerSettings): Listener | undefined => {
  const name = settings["inter.broker.listener.name"]?.toUpperCase()
  return name === undefined
    ? settings["listeners"].toSorted((a, b) => strengthOf(b) - strengthOf(a))[0]
    : settings["listeners"].find((listener) => listener.name === name)
}

export const clusterConflictIn = (settings: BrokerSettings): string | undefined => {
  if (!isClustered(settings)) {
    return settings["cluster.object.store.url"] === null
      ? undefined
      : "An object store needs PostgreSQL to keep the order of its batches: add --storage postgres://..."
  }
  if (settings["log.storage"] === "memory") return "The data cannot be both in memory and in PostgreSQL: choose one"
  const listener = peerListener(settings)
  const name = quoted(settings["inter.broker.listener.name"] ?? "")
  if (listener === undefined) return `inter.broker.listener.name is ${name}: name one of the listeners, or remove it`
  return !authenticates(listener) && settings["listeners"].some(authenticates)
    ? `Clients authenticate, and brokers on the listener ${name} would not: remove inter.broker.listener.name, or name another`
    : undefined
}
