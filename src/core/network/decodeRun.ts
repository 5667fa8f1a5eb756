/** Decodes the frames at the front of an inbox that travel as one. */
import * as Result from "effect/Result"
import type { Protocol } from "../../schema/network/Protocol.ts"
import { type Inbox, PREFIX_BYTES } from "./Inbox.ts"

export interface DecodedRun {
  readonly requests: Array<unknown>
  /** Where its frames end in the inbox. */
  end: number
  weight: number
  /** Why the frame after its last could not be read. The connection closes once the run is answered. */
  fault: string | undefined
}

export const decodeRun = (inbox: Inbox, protocol: Protocol, frameBytesMax: number, weightMax: number): DecodedRun => {
  const run: DecodedRun = { requests: [], end: 0, weight: 0, fault: undefined }
  try {
    while (run.weight < weightMax) {
      const frame = inbox.frameAt(run.end)
      if (frame === undefined || frame.length > frameBytesMax) break
      const joins = protocol.joinsRun(frame)
      if (!joins && run.end > 0) break

      const decoded = protocol.decode(frame)
      if (Result.isFailure(decoded)) return { ...run, fault: decoded.failure.message }
      run.requests.push(decoded.success)
      run.weight += protocol.weigh(decoded.success, frame.length)
      run.end += PREFIX_BYTES + frame.length
      if (!joins) break
    }
  } catch (defect) {
    // Even a frame that breaks the decoder costs only its own connection.
    run.fault = `its request broke the decoder: ${String(defect)}`
  }
  return run
}
