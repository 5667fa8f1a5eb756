/** Asks which broker coordinates a key: one key up to version 3, and a list from 4. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, int8, string } from "../../wire/types.ts"

export const FindCoordinator = api({
  name: "FindCoordinator",
  key: 10,
  versions: [0, 6],
  flexibleSince: 3,
  request: {
    key: string.until(3).or(""),
    keyType: int8.since(1).or(0),
    coordinatorKeys: arrayOf(string).since(4).or([])
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    errorCode: int16.until(3).or(0),
    errorMessage: string.since(1).until(3).nullable().or(null),
    nodeId: int32.until(3).or(-1),
    host: string.until(3).or(""),
    port: int32.until(3).or(-1),
    coordinators: array({
      key: string,
      nodeId: int32,
      host: string,
      port: int32,
      errorCode: int16,
      errorMessage: string.nullable().or(null)
    }).since(4).or([])
  }
})
