import type * as Random from "effect/Random"

/** Sixteen bytes from Effect's source of randomness, so that a seed fixes them. They are unique, and no secret. */
export const randomId = (random: Random.Random): Uint8Array =>
  Uint8Array.from({ length: 16 }, () => 256 * random.nextDoubleUnsafe())
