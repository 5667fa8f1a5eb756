/** What is kept of a password, and how the Catalog stores it: one resource for each user, with a key for each mechanism. */
import type { Overrides } from "../CatalogChange.ts"
import type { ScramMechanism } from "./mechanisms.ts"

export interface Credential {
  readonly mechanism: ScramMechanism
  readonly iterations: number
  readonly salt: Uint8Array
  readonly storedKey: Uint8Array
  readonly serverKey: Uint8Array
}

export const USER_PREFIX = "user/"
/** A key of the first user until its credentials are changed. They are one password, hashed for every mechanism. */
export const FIRST_PASSWORD = "first"
const FORMAT = "1"

export const resourceOf = (user: string): string => USER_PREFIX + user

export const usersIn = (resources: ReadonlyMap<string, Overrides>): Array<string> =>
  [...resources.keys()].flatMap((resource) =>
    resource.startsWith(USER_PREFIX) ? [resource.slice(USER_PREFIX.length)] : []
  )

export const storedAs = ({ iterations, mechanism, salt, serverKey, storedKey }: Credential): Overrides => ({
  [mechanism]: [
    FORMAT,
    iterations,
    ...[salt, storedKey, serverKey].map((bytes) => Buffer.from(bytes).toString("base64"))
  ].join(":")
})

/** One in a format that this version does not know lets nobody in. */
export const credentialIn = (stored: Overrides | undefined, mechanism: ScramMechanism): Credential | undefined => {
  const [format, iterations, ...parts] = stored?.[mechanism]?.split(":") ?? []
  if (format !== FORMAT) return undefined
  // A small Buffer shares its memory with others, and all of that would cross threads with it.
  const [salt, storedKey, serverKey] = parts.map((part) => new Uint8Array(Buffer.from(part, "base64")))
  return { mechanism, iterations: Number(iterations), salt, storedKey, serverKey }
}
