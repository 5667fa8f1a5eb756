/** A client that sends a request again while its answer only means "not yet", as Kafka's often do. */
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"

const NOT_YET = new Set([
  ErrorCode.LeaderNotAvailable,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.NotCoordinator,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.ConcurrentTransactions
])

export const isNotYet = (part) =>
  typeof part === "object" && part !== null && !(part instanceof Uint8Array)
  && (NOT_YET.has(part.errorCode) || Object.values(part).some(isNotYet))

export const patient = (client) => ({
  async send(...request) {
    while (true) {
      const answer = await client.send(...request)
      if (!isNotYet(answer)) return answer
      await new Promise((resolve) => setTimeout(resolve, 20))
    }
  }
})
