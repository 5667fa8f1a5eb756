/** Brings a group's offsets into a transaction. */
import { api } from "../../wire/Api.ts"
import { int16, int32, int64, string } from "../../wire/types.ts"

export const AddOffsetsToTxn = api({
  name: "AddOffsetsToTxn",
  key: 25,
  versions: [0, 4],
  flexibleSince: 3,
  request: { transactionalId: string, producerId: int64, producerEpoch: int16, groupId: string },
  response: { throttleTimeMs: int32.or(0), errorCode: int16.or(0) }
})
