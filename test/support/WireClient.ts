/** A Kafka client with no behaviour of its own: it sends the request that it is given, at the version given. */
import * as Effect from "effect/Effect"
import { Reader } from "../../src/runtime/Reader.ts"
import { requestCodec } from "../../src/schema/messages/envelope.ts"
import type { Api } from "../../src/schema/wire/Api.ts"
import type { Decoded, Encodable } from "../../src/schema/wire/Field.ts"
import { Writer } from "../../src/schema/wire/Writer.ts"
import { framed, FrameSocket } from "./FrameSocket.ts"

type Request<A extends Api> = Encodable<A["request"]["fields"]>
type Response<A extends Api> = Decoded<A["response"]["fields"]>

const API_VERSIONS_KEY = 18

export const requestFrame = <A extends Api>(api: A, body: Request<A>, version = api.versions[1], correlationId = 0) => {
  const writer = new Writer()
  requestCodec.write(writer, { apiKey: api.key, version, correlationId, clientId: "test", body })
  return framed(writer.toBytes())
}

export const readResponse = <A extends Api>(api: A, frame: Uint8Array, version = api.versions[1]) => {
  const reader = new Reader(frame, Infinity)
  const correlationId = reader.int32()
  if (version >= api.flexibleSince && api.key !== API_VERSIONS_KEY) reader.unsignedVarint()
  const body = api.response.codec(version).read(reader) as Response<A>
  if (reader.position !== frame.length) throw new Error(`Bytes follow the ${api.name} response`)
  return { correlationId, body }
}

export class WireClient {
  readonly connection: FrameSocket
  #sent = 0
  #earlier: Promise<unknown> = Promise.resolve()

  constructor(connection: FrameSocket) {
    this.connection = connection
  }

  static async open(port: number) {
    return new WireClient(await FrameSocket.open(port))
  }

  /** Writes at once, so calls that are not awaited are pipelined. The version is the highest by default. */
  send<A extends Api>(api: A, body: Request<A>, version = api.versions[1]): Promise<Response<A>> {
    const correlationId = ++this.#sent
    this.connection.socket.write(requestFrame(api, body, version, correlationId))
    const answer = this.#earlier.then(async () => {
      const response = readResponse(api, await this.connection.next(), version)
      if (response.correlationId !== correlationId) {
        throw new Error(`Got response ${response.correlationId} for ${correlationId}`)
      }
      return response.body
    })
    this.#earlier = answer.catch(() => {})
    return answer
  }

  /** `send` as an Effect. */
  call<A extends Api>(api: A, body: Request<A>, version = api.versions[1]) {
    return Effect.promise(() => this.send(api, body, version))
  }

  close() {
    this.connection.socket.destroy()
  }
}

export const openClient = (port: number) =>
  Effect.acquireRelease(Effect.promise(() => WireClient.open(port)), (client) => Effect.sync(() => client.close()))
