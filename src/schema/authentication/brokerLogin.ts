/**
 * How brokers know each other by SASL, with nothing to set up. Each makes up a password as it starts, and puts its hash
 * in the Catalog that they share. No user may have a broker's name, and no other way in yields a broker's principal.
 */

const NAME_PREFIX = "__broker-"
const PRINCIPAL_PREFIX = "Broker:"

export const brokerName = (nodeId: number): string => NAME_PREFIX + nodeId

export const isBrokerName = (user: string): boolean => user.startsWith(NAME_PREFIX)

/** Apart from the users', so that no API lists or changes it. */
export const brokerResourceOf = (name: string): string => `login/${name}`

export const principalOf = (user: string): string =>
  isBrokerName(user) ? PRINCIPAL_PREFIX + user.slice(NAME_PREFIX.length) : `User:${user}`

export const isBroker = (principal: string): boolean => principal.startsWith(PRINCIPAL_PREFIX)
