/**
 * The memory that a Processor may spend on frames. A frame is paid for whole, so one that has begun can always finish.
 * Frames of different sizes draw on different lanes, so that a crowd of huge ones never holds up an ordinary one.
 */
import type { Charge } from "../../schema/network/Mail.ts"

const LANE_FRAME_BYTES_MAX = [128 * 1024, 2 * 1024 * 1024, Infinity]

export interface Claim extends Charge {
  readonly grant: () => void
}

interface Lane {
  usedBytes: number
  readonly waiting: Array<Claim>
  /** Turns alternate between the oldest claim, so that none starves, and the newest, which a stalled crowd is not. */
  isNewestsTurn: boolean
}

export const laneFor = (frameBytes: number): number => LANE_FRAME_BYTES_MAX.findIndex((max) => frameBytes <= max)

export class RequestBudget {
  readonly #lanes = LANE_FRAME_BYTES_MAX.map((): Lane => ({ usedBytes: 0, waiting: [], isNewestsTurn: true }))
  readonly #laneBytes: number

  constructor(bytes: number) {
    this.#laneBytes = bytes / this.#lanes.length
  }

  /** An empty lane takes a frame of any size. */
  #fits(lane: Lane, bytes: number): boolean {
    return lane.usedBytes === 0 || lane.usedBytes + bytes <= this.#laneBytes
  }

  #grantWaiting(lane: Lane): void {
    while (lane.waiting.length > 0) {
      const index = lane.isNewestsTurn ? lane.waiting.length - 1 : 0
      if (!this.#fits(lane, lane.waiting[index].bytes)) return
      const [claim] = lane.waiting.splice(index, 1)
      lane.usedBytes += claim.bytes
      lane.isNewestsTurn = !lane.isNewestsTurn
      claim.grant()
    }
  }

  /** Takes the bytes if they are there and nobody waits for them. */
  tryTake(laneIndex: number, bytes: number): boolean {
    const lane = this.#lanes[laneIndex]
    if (lane.waiting.length > 0 || !this.#fits(lane, bytes)) return false
    lane.usedBytes += bytes
    return true
  }

  /** The claim is granted by a later `release` or `withdraw`. */
  wait(claim: Claim): void {
    this.#lanes[claim.lane].waiting.push(claim)
  }

  withdraw(claim: Claim): void {
    const lane = this.#lanes[claim.lane]
    lane.waiting.splice(lane.waiting.indexOf(claim), 1)
    this.#grantWaiting(lane)
  }

  release({ bytes, lane }: Charge): void {
    this.#lanes[lane].usedBytes -= bytes
    this.#grantWaiting(this.#lanes[lane])
  }

  isContended(lane: number): boolean {
    return this.#lanes[lane].waiting.length > 0
  }

  get usedBytes(): number {
    return this.#lanes.reduce((sum, lane) => sum + lane.usedBytes, 0)
  }

  get isUnderPressure(): boolean {
    return this.#lanes.some((lane) => lane.waiting.length > 0)
  }
}
