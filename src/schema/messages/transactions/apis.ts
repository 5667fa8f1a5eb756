/** The APIs of transactions. */
import type { Api } from "../../wire/Api.ts"

export const transactionApis: ReadonlyArray<Api> = []
