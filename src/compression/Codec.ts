/** What every compression codec promises. All are synchronous, and load their library on first use. */
import { createRequire } from "node:module"

export interface Codec {
  readonly compress: (bytes: Uint8Array) => Uint8Array
  /**
   * Never holds more than `bytesMax` of output: it throws `ExpandsTooFar` first. Whatever else it throws means that the
   * bytes are not in this format.
   */
  readonly expand: (bytes: Uint8Array, bytesMax: number) => Uint8Array
  /**
   * As `expand`, for a batch that is being produced. It also refuses what the library reads and Java's consumer does
   * not, which a stored batch may still hold. Its output is good only until the codec is next used.
   */
  readonly admit?: Codec["expand"]
}

export class ExpandsTooFar extends Error {
  constructor(bytesMax: number) {
    super(`The batch expands to more than ${bytesMax} bytes`)
  }
}

/** Loads without awaiting, and from `node_modules` even when this code is bundled. */
export const load: NodeJS.Require = createRequire(import.meta.url)
