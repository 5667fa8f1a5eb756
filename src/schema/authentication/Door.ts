/** What a Processor is told of a listener with TLS or SASL, and what it asks back. No password is in either. */
import type { Security } from "../settings/listenerSecurity.ts"
import type { Mechanism } from "./mechanisms.ts"

export interface Door extends Pick<Security, "mappingRules" | "sasl"> {
  readonly listener: string
}

export interface CredentialQuestion {
  readonly listener: string
  readonly mechanism: Mechanism
  readonly user: string
}
