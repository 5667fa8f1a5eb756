/** Kafka's requests and responses, over anything that trades frames. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Reader } from "../runtime/Reader.ts"
import { ApiVersions } from "../schema/messages/cluster.ts"
import { requestCodec } from "../schema/messages/envelope.ts"
import type { Api } from "../schema/wire/Api.ts"
import { type Decoded, type Encodable, structCodec } from "../schema/wire/Field.ts"
import { Writer } from "../schema/wire/Writer.ts"
import type { Trade } from "./connectToBroker.ts"

/** A broker cannot be used. The message is one line with the cause, and never holds a password. */
export class PeerError extends Schema.TaggedError<PeerError>()("PeerError", {
  /** Only "Unreachable" and "Closed" may pass by themselves. */
  reason: Schema.Literals(["Unreachable", "Closed", "NotKafka", "Tls", "Authentication"]),
  message: Schema.String
}) {}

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
