/** A topic with Schemas for its keys and values, written and read with no socket, on the log that wire clients use. */
import * as Effect from "effect/Effect"
import * as Filter from "effect/Filter"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Broker } from "./Broker.ts"
import type { Position, TopicOptions } from "./schema/embedding/options.ts"
import { fromBytes, type Payload, toText } from "./schema/embedding/payload.ts"
import type { BrokerError } from "./services/BrokerError.ts"
import {
  type ConsumerRecord,
  localClient,
  type ProducerRecord,
  type Start,
  type Subscription
} from "./services/LocalClient.ts"

/** A stored record does not fit the topic's Schemas. */
export class DecodeError extends Schema.TaggedError<DecodeError>()("DecodeError", {
  topic: Schema.String,
  partition: Schema.Int,
  offset: Schema.Int,
  part: Schema.Literals(["key", "value"]),
  message: Schema.String
}) {}

/** A topic with no Schema for keys is written without them, and reads every key as null. */
type Publication<K, V> =
  Omit<ProducerRecord, "key" | "value"> &
  { readonly value: V } &
  (null extends K ? { readonly key?: K }
    : { readonly key: K })

export interface Message<K, V> extends Position {
  readonly key: K
  readonly value: V
  /** As text. Of a name that is repeated, the last. */
  readonly headers: Readonly<Record<string, string | null>>
  readonly timestamp: number
  /** Marks this record, and all before it in its partition, as done for the group. */
  readonly commit: Effect.Effect<void, BrokerError>
}

interface ConsumeOptions<E, R> {
  readonly group: string
  /** Where to begin in a partition for which the group has no offset. "earliest" if it is left out. */
  readonly from?: Start
  /** If this succeeds, the record is passed over. Without it, the Stream fails. */
  readonly onDecodeError?: (error: DecodeError) => Effect.Effect<void, E, R>
}

export interface Topic<K, V> {
  readonly name: string
  /** Returns once the record is committed, as with `acks=all`. */
  readonly publish: (record: Publication<K, V>) => Effect.Effect<Position, Schema.SchemaError | BrokerError, Broker>
  /** Writes the records in batches, and waits for the disk once. */
  readonly publishAll: (
    records: Iterable<Publication<K, V>>
  ) => Effect.Effect<ReadonlyArray<Position>, Schema.SchemaError | BrokerError, Broker>
  /** Follows every partition from the group's offsets. It commits nothing by itself. */
  readonly consume: <E = DecodeError, R = never>(
    options: ConsumeOptions<E, R>
  ) => Stream.Stream<Message<K, V>, E | BrokerError, Broker | R>
}

interface Definition<K, V> extends TopicOptions {
  readonly key?: Schema.Codec<K, Payload>
  readonly value: Schema.Codec<V, Payload>
}

type Decode<A> = (bytes: Uint8Array | null) => Effect.Effect<A, Schema.SchemaError>

/** The topic is created when it is first used. One that exists keeps its partitions and settings. */
const make = <V, K = null>(name: string, definition: Definition<K, V>): Topic<K, V> => {
  const valueCodec = fromBytes(definition.value)
  const keyCodec = definition.key && fromBytes(definition.key)
  const [encodeValue, decodeValue] = [Schema.encodeEffect(valueCodec), Schema.decodeEffect(valueCodec)]
  const encodeKey = keyCodec ? Schema.encodeEffect(keyCodec) : () => Effect.succeed(null)
  const decodeKey: Decode<K> = keyCodec ? Schema.decodeEffect(keyCodec) : () => Effect.succeed(null as K)

  const open = Effect.gen(function*() {
    const client = yield* (yield* Broker)[localClient]
    return { client, topic: yield* client.ensureTopic(name, definition) }
  })

  const encode = Effect.fnUntraced(function*(record: Publication<K, V>) {
    return { ...record, key: yield* encodeKey((record.key ?? null) as K), value: yield* encodeValue(record.value) }
  })

  const publishAll: Topic<K, V>["publishAll"] = (records) =>
    Effect.gen(function*() {
      const encoded = yield* Effect.forEach(records, encode)
      const { client, topic } = yield* open
      return yield* client.append(topic, encoded)
    }).pipe(
      Effect.withSpan(`publish ${name}`, { kind: "producer", attributes: { "messaging.destination.name": name } })
    )

  const decode = Effect.fnUntraced(function*(record: ConsumerRecord, commit: Subscription["commit"]) {
    const { offset, partition, timestamp } = record
    const read = <A>(part: "key" | "value", decodePart: Decode<A>): Effect.Effect<A, DecodeError> =>
      Effect.mapError(decodePart(record[part]), (cause) => {
        const message = `The ${part} at offset ${offset} of ${name}-${partition} does not decode: ${cause.message}`
        return new DecodeError({ topic: name, partition, offset, part, message })
      })
    return {
      partition,
      offset,
      timestamp,
      key: yield* read("key", decodeKey),
      value: yield* read("value", decodeValue),
      headers: Object.fromEntries(record.headers.map(({ key, value }) => [key, value && toText(value)])),
      commit: commit({ partition, offset: offset + 1 })
    } satisfies Message<K, V>
  })

  const consume = <E, R>({ from = "earliest", group, onDecodeError }: ConsumeOptions<E, R>) =>
    Stream.unwrap(Effect.gen(function*() {
      const { client, topic } = yield* open
      const { commit, records } = yield* client.subscribe(topic, group, from)
      // With no handler, E is DecodeError.
      const recover = onDecodeError ?? ((error: DecodeError) => Effect.fail(error as E))
      return records.pipe(
        Stream.mapEffect((record) =>
          Effect.catch(Effect.asSome(decode(record, commit)), (error) => Effect.as(recover(error), Option.none()))
        ),
        Stream.filterMap(Filter.fromPredicateOption((decoded) => decoded))
      )
    }))

  return { name, publish: (record) => Effect.map(publishAll([record]), ([position]) => position), publishAll, consume }
}

export const Topic = { make }
