/** A protocol of our own: JSON in frames with a four-byte length. The worker threads import this module. */
import { Schema } from "effect"
import { Server } from "effect-broker/effect"

export default Server.protocol({
  url: import.meta.url,
  request: Schema.fromJsonString(Schema.Struct({ add: Schema.Int })),
  response: Schema.fromJsonString(Schema.Struct({ total: Schema.Int }))
})
