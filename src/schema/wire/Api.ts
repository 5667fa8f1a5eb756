import type { Decoded, Encodable, Fields } from "./Field.ts"
import { type Message, message } from "./Message.ts"

interface Identity {
  readonly name: string
  readonly key: number
  /** The lowest and highest versions served. */
  readonly versions: readonly [number, number]
  /** `Infinity` where no version is flexible. */
  readonly flexibleSince: number
}

/** A request and its response. */
export interface Api<Request extends Fields = Fields, Response extends Fields = Fields> extends Identity {
  readonly request: Message<Request>
  readonly response: Message<Response>
}

export type RequestOf<A extends Api> = Decoded<A["request"]["fields"]>
export type ResponseOf<A extends Api> = Encodable<A["response"]["fields"]>

export const api = <Request extends Fields, Response extends Fields>(
  declaration: Identity & { readonly request: Request; readonly response: Response }
): Api<Request, Response> => ({
  ...declaration,
  request: message(`${declaration.name} request`, declaration.flexibleSince, declaration.request),
  response: message(`${declaration.name} response`, declaration.flexibleSince, declaration.response)
})
