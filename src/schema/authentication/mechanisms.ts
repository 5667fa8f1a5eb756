/** The SASL mechanisms that are served. */

export const SCRAM = {
  "SCRAM-SHA-256": { code: 1, hash: "sha256", keyBytes: 32 },
  "SCRAM-SHA-512": { code: 2, hash: "sha512", keyBytes: 64 }
} as const

export type ScramMechanism = keyof typeof SCRAM
export type Mechanism = "PLAIN" | ScramMechanism

export const SCRAM_MECHANISMS: ReadonlyArray<ScramMechanism> = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
export const MECHANISMS: ReadonlyArray<Mechanism> = ["PLAIN", ...SCRAM_MECHANISMS]

/** Kafka's bounds. */
export const ITERATIONS_MIN = 4096
export const ITERATIONS_MAX = 16_384

export const USER_NAME_LENGTH_MAX = 1024
