/** How this broker proves itself to the others: by whatever their listener asks of any client. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { randomBytes } from "node:crypto"
import { newCredential } from "../../core/authentication/scram.ts"
import { brokerName, brokerResourceOf } from "../../schema/authentication/brokerLogin.ts"
import { storedAs } from "../../schema/authentication/Credential.ts"
import { ITERATIONS_MIN } from "../../schema/authentication/mechanisms.ts"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"
import type { ClientSecurity } from "../../schema/settings/clientSecurity.ts"
import type { Listener } from "../../schema/settings/listeners.ts"
import { Catalog } from "../../services/log/Catalog.ts"

export interface PeerLogin {
  readonly security: ClientSecurity
  /** Stores the hash of this broker's password, unless the Catalog has it. */
  readonly introduce: Effect.Effect<void>
}

export const makePeerLogin = Effect.fnUntraced(function*(
  settings: BrokerSettings,
  { sasl, tls }: Listener
): Effect.fn.Return<PeerLogin, never, Catalog> {
  const transport = { tls, acceptsAnyHostName: settings["ssl.endpoint.identification.algorithm"] === "" }
  if (sasl === undefined) return { security: transport, introduce: Effect.void }

  const catalog = yield* Catalog
  const oneAtATime = yield* Semaphore.make(1)
  const mechanism = [...sasl.lifetimesMs.keys()].find((each) => each !== "PLAIN") ?? "PLAIN"
  const login = {
    mechanism,
    user: brokerName(settings["node.id"]),
    password: randomBytes(32).toString("base64url")
  } as const
  const hashed = mechanism === "PLAIN" ? "SCRAM-SHA-256" : mechanism
  const overrides = storedAs(yield* newCredential(hashed, login.password, ITERATIONS_MIN))
  const resource = brokerResourceOf(login.user)
  const introduce = Effect.suspend(() =>
    catalog.overrides.get(resource)?.[hashed] === overrides[hashed]
      ? Effect.void
      // The login then fails and says so, and the next connection tries again.
      : Effect.ignore(catalog.commit([{ _tag: "PutOverrides", resource, overrides }]))
  )
  return { security: { ...transport, login }, introduce: oneAtATime.withPermit(introduce) }
})
