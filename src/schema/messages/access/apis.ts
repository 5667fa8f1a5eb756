/** The APIs of ACLs and quotas. */
import type { Api } from "../../wire/Api.ts"

export const accessApis: ReadonlyArray<Api> = []
