/** Kafka's requests and responses, over anything that trades frames. */
import * as Effect from "effect/Effect"
import { ApiVersions } from "../../schema/messages/ApiVersions.ts"
import { requestCodec } from "../../schema/messages/envelope.ts"
import type { Api } from "../../schema/wire/Api.ts"
import type { Decoded, Encodable } from "../../schema/wire/Field.ts"
import { Reader } from "../../schema/wire/Reader.ts"
import { structCodec } from "../../schema/wire/struct.ts"
import { Writer } from "../../schema/wire/Writer.ts"
import type { Trade } from "./openFrames.ts"
import { PeerError } from "./PeerError.ts"

export type Request<A extends Api> = Encodable<A["request"]["fields"]>
export type Answer<A extends Api> = Decoded<A["response"]["fields"]>

/** Each caller names the version that it was written for, so serving a newer one changes nothing here. */
export type Call = <A extends Api>(api: A, version: number, body: Request<A>) => Effect.Effect<Answer<A>, PeerError>

const taggedFields = structCodec({}, { version: 0, flexible: true })

export const callOver = (trade: Trade, clientId: string): Call =>
  Effect.fnUntraced(function*<A extends Api>(api: A, version: number, body: Request<A>) {
    const writer = new Writer()
    requestCodec.write(writer, { apiKey: api.key, version, correlationId: 0, clientId, body })
    const reader = new Reader(yield* trade(writer.toBytes()), Infinity)
    return yield* Effect.try({
      try: () => {
        reader.int32()
        if (version >= api.flexibleSince && api.key !== ApiVersions.key) taggedFields.read(reader)
        return api.response.codec(version).read(reader) as Answer<A>
      },
      catch: () =>
        new PeerError({ reason: "NotKafka", message: `The answer to ${api.name} is not in Kafka's protocol` })
    })
  })
