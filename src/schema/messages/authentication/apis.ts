/** The APIs of SASL and its credentials. */
import type { Api } from "../../wire/Api.ts"

export const authenticationApis: ReadonlyArray<Api> = []
