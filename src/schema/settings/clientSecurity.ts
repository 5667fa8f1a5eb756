/** How a client proves itself and its broker, read from the properties that Kafka's own clients take. */
import * as Result from "effect/Result"
import { type Mechanism, MECHANISMS } from "../credentials.ts"
import type { TlsOptions } from "../network/Limits.ts"
import { tlsTable } from "./authenticationTable.ts"
import { jaasLine, PROTOCOLS } from "./listenerSecurity.ts"
import {
  type Kind,
  oneOf,
  optional,
  readTable,
  type Resolved,
  setting,
  SettingError,
  string,
  withoutSecrets
} from "./Setting.ts"
import { readTlsOptions } from "./tlsOptions.ts"

export interface Login {
  readonly mechanism: Mechanism
  readonly user: string
  readonly password: string
}

export interface ClientSecurity {
  /** With no trust store, Node's own authorities are trusted. */
  readonly tls?: TlsOptions | undefined
  readonly acceptsAnyHostName?: boolean | undefined
  readonly login?: Login | undefined
}

const inAnyCase = <A>(kind: Kind<A>): Kind<A> => ({ ...kind, parse: (text) => kind.parse(text.toUpperCase()) })

const clientTable = {
  ...tlsTable,
  "security.protocol": setting(inAnyCase(oneOf(...PROTOCOLS)), "PLAINTEXT"),
  "ssl.endpoint.identification.algorithm": setting(string, "https"),
  "sasl.mechanism": optional(inAnyCase(oneOf(...MECHANISMS))),
  "sasl.jaas.config": optional(jaasLine)
}

/** Undefined for a property that is never read. */
export const kindOfClientKey = (key: string): Kind<unknown> | undefined =>
  Object.hasOwn(clientTable, key) ? clientTable[key as keyof typeof clientTable] : undefined

/** Other properties are passed over, since the same file may serve a producer or a consumer. */
export const readClientSecurity = (given: Resolved): Result.Result<ClientSecurity, SettingError> =>
  Result.gen(function*() {
    const values = yield* readTable(clientTable, given)
    const protocol = values["security.protocol"]
    const tls = protocol.endsWith("SSL") ? yield* readTlsOptions(given, values, "none") : undefined
    const acceptsAnyHostName = values["ssl.endpoint.identification.algorithm"] === ""
    if (!protocol.startsWith("SASL")) return { tls, acceptsAnyHostName }

    const mechanism = values["sasl.mechanism"]
    const [user, password] = ["username", "password"].map((name) => values["sasl.jaas.config"]?.get(name))
    if (mechanism && user && password) return { tls, acceptsAnyHostName, login: { mechanism, user, password } }
    const message = `${protocol} needs sasl.mechanism, and sasl.jaas.config with a username and a password`
    return yield* Result.fail(new SettingError({ message }))
  }).pipe(Result.mapError(withoutSecrets(given)))
