/** A word in, and a word out. It is JavaScript, on the built library, because workers import it as it stands. */
import { Server } from "effect-broker/effect"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import { threadId } from "node:worker_threads"

const request = Schema.String.check(Schema.isPattern(/^\w+$/)).pipe(Schema.decodeTo(
  Schema.Struct({ word: Schema.String, threadId: Schema.Int }),
  { decode: SchemaGetter.transform((word) => ({ word, threadId })), encode: SchemaGetter.transform(({ word }) => word) }
))

export default Server.protocol({ url: import.meta.url, request, response: Schema.String })
