/** Writes to one topic. In a cluster it numbers its batches, so that one sent again to a new leader is stored once. */
import * as Effect from "effect/Effect"
import { InitProducerId } from "../../schema/messages/InitProducerId.ts"
import { Produce } from "../../schema/messages/Produce.ts"
import { buildBatch, type NewRecord } from "../../schema/records/buildBatch.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { call, Client, patiently } from "./Client.ts"
import { check, checkNotMoved, type CommandError } from "./CommandError.ts"
import { leadersOf } from "./routes.ts"

const ACKS_ALL = -1
const BROKER_WAIT_MS = 30_000
const SEQUENCES = 2 ** 31

/** Appends the records in order, and calls `onStored` with the offsets of each batch. One too large goes in halves. */
type Append = (
  index: number,
  records: ReadonlyArray<NewRecord>,
  onStored: (baseOffset: number, count: number) => Effect.Effect<void, CommandError>
) => Effect.Effect<void, CommandError, Client>

export const appendTo = Effect.fnUntraced(function*(name: string): Effect.fn.Return<Append, CommandError, Client> {
  const client = yield* Client
  const identity = client.isCluster()
    ? yield* patiently(Effect.tap(call(InitProducerId, 4, {}), (answer) => check(`write to ${name}`, answer)))
    : undefined
  const sequences = new Map<number, number>()

  const send = Effect.fnUntraced(function*(index: number, records: Uint8Array) {
    const request = {
      acks: ACKS_ALL,
      timeoutMs: BROKER_WAIT_MS,
      topicData: [{ name, partitionData: [{ index, records }] }]
    }
    const { responses } = yield* client.at((yield* leadersOf(name))[index])(Produce, 9, request)
    const [result] = responses[0].partitionResponses
    return yield* Effect.as(checkNotMoved(`write to ${name}-${index}`, result), result)
  }, patiently)

  const append: Append = Effect.fnUntraced(function*(index, records, onStored) {
    const baseSequence = sequences.get(index) ?? 0
    const result = yield* send(index, buildBatch(records, identity && { ...identity, baseSequence }))
    if (result.errorCode === ErrorCode.MessageTooLarge && records.length > 1) {
      const half = Math.ceil(records.length / 2)
      yield* append(index, records.slice(0, half), onStored)
      return yield* append(index, records.slice(half), onStored)
    }
    yield* check(`write to ${name}-${index}`, result)
    sequences.set(index, (baseSequence + records.length) % SEQUENCES)
    yield* onStored(result.baseOffset, records.length)
  })
  return append
})
