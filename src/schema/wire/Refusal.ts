import type { ErrorCode } from "./ErrorCode.ts"

/** A request, or one part of it, is answered with an error code. Clients cause these at will, so they carry no stack. */
export interface Refusal {
  readonly _tag: "Refusal"
  readonly errorCode: ErrorCode
  readonly errorMessage: string | null
}

export const refusal = (errorCode: ErrorCode, errorMessage: string | null = null): Refusal => ({
  _tag: "Refusal",
  errorCode,
  errorMessage
})
