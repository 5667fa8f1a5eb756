/** Commits or aborts. From version 5 it also moves the producer to a new epoch. */
import { api } from "../../wire/Api.ts"
import { boolean, int16, int32, int64, string } from "../../wire/types.ts"

export const NEW_EPOCH_SINCE = 5

export const EndTxn = api({
  name: "EndTxn",
  key: 26,
  versions: [0, 5],
  flexibleSince: 3,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, committed: boolean },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    producerId: int64.since(NEW_EPOCH_SINCE).or(-1),
    producerEpoch: int16.since(NEW_EPOCH_SINCE).or(-1)
  }
})
