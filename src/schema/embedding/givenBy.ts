import type { Overrides } from "../CatalogChange.ts"
import { toGiven } from "../settings/BrokerSettings.ts"
import type { Placement } from "./options.ts"

/** The options as settings. One that is given by its own name wins. */
export const givenBy = (
  { directory, port, settings }: Placement & { readonly settings?: object | undefined }
): Overrides => ({
  ...port !== undefined && { "listeners": `PLAINTEXT://127.0.0.1:${port}` },
  ...directory !== undefined && { "log.storage": "disk", "log.dir": directory },
  ...toGiven({ ...settings })
})
