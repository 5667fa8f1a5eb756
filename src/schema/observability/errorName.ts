import { ErrorCode } from "../wire/ErrorCode.ts"

/** An error code as a person would look it up, such as `MessageTooLarge`. */
export const errorName = (code: number): string =>
  Object.entries(ErrorCode).find(([, each]) => each === code)?.[0] ?? `error ${code}`
