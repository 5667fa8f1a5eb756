/**
 * Space set aside for a full disk. Deleting records or a topic must first write down that it does so, and without
 * this nothing could ever be deleted to make room.
 */
import * as Effect from "effect/Effect"
import type { Disk } from "../../../services/log/Disk.ts"
import { attempt } from "../attempt.ts"
import { withFile } from "./smallFiles.ts"

const RESERVE_BYTES = 128 * 1024
const STEP_BYTES = 16 * 1024

export interface Reserve {
  /** Runs `write`. If it throws, gives up some of the reserve and runs it again before anyone can take the space. */
  readonly withRoom: (write: () => void) => void
  /** Takes back what was given up, if there is room now. */
  readonly refill: Effect.Effect<void>
}

export const makeReserve = (disk: Disk["Service"], path: string): Reserve => {
  const sizeBytes = () => disk.status(path)?.sizeBytes ?? 0
  return {
    withRoom: (write) => {
      try {
        write()
      } catch {
        withFile(disk, path, true, (file) => file.truncate(Math.max(0, sizeBytes() - STEP_BYTES)))
        write()
      }
    },
    refill: Effect.ignore(attempt(() => {
      const held = sizeBytes()
      if (held < RESERVE_BYTES) {
        withFile(disk, path, true, (file) => file.write(held, new Uint8Array(RESERVE_BYTES - held)))
      }
    }))
  }
}
