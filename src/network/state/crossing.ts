/**
 * How mail crosses between a worker and the main thread. Cloning an object costs more than reading a small request, so
 * the frequent kinds of mail cross as primitives in one flat array, the parcel, and the rare kinds as they are.
 */
import type { Charge, FromProcessor, Requests, Responses, ToProcessor } from "../../schema/network/Mail.ts"
import type { ByteCrossing, Protocol } from "../../schema/network/Protocol.ts"
import type { Slice } from "../../schema/Slice.ts"
import { FramePool } from "./FramePool.ts"
import { frameResponses } from "./frameResponses.ts"
import { PREFIX_BYTES } from "./ReceiveBuffer.ts"

export type Parcel = Array<unknown>

const Kind = { Requests: 0, Responses: 1, Taken: 2, Released: 3 } as const

/** A smaller buffer is copied faster than it is moved. */
const TRANSFER_BYTES_MIN = 2048
/** Fewer bytes cross as Latin-1 text, which needs no buffer of its own on either side. */
const TEXT_BYTES_MAX = 4096

/** Yields the values of a parcel in turn. The caller knows their types from the order in which they were packed. */
type Next = <A>() => A

const unpackEach = <Mail>(parcel: Parcel, unpack: (kind: number, next: Next) => Mail): Array<Mail> => {
  const mails: Array<Mail> = []
  let position = 0
  const next = <A>(): A => parcel[position++] as A
  while (position < parcel.length) {
    const first = next<number | Mail>()
    mails.push(typeof first === "number" ? unpack(first, next) : first)
  }
  return mails
}

const packSlices = (parcel: Parcel, slices: ReadonlyArray<Slice>): void => {
  let text = ""
  for (const slice of slices) {
    if (Buffer.isBuffer(slice) && slice.length < TEXT_BYTES_MAX) {
      text += slice.toString("latin1")
    } else {
      parcel.push(text, slice)
      text = ""
    }
  }
  parcel.push(text, undefined)
}

const unpackSlices = (next: Next): Array<Slice> => {
  const slices: Array<Slice> = []
  while (true) {
    const text = next<string>()
    if (text !== "") slices.push(Buffer.from(text, "latin1"))
    const slice = next<Slice | undefined>()
    if (slice === undefined) return slices
    slices.push(slice)
  }
}

const unpackCharge = (next: Next): Charge => ({ lane: next(), bytes: next() })

/** The worker's end. */
export class WorkerEnd {
  readonly frames: FramePool
  readonly #asBytes: ByteCrossing | undefined
  /** The main thread may read a run's frames until it answers, which it does even if the connection has closed. */
  readonly #lent = new Map<number, Buffer>()
  #parcel: Parcel = []
  #transfers: Array<ArrayBuffer> = []

  constructor({ asBytes }: Protocol, memory: SharedArrayBuffer, processors: number = 1) {
    this.#asBytes = asBytes
    // A request that is cloned may keep views of its frame for good.
    this.frames = new FramePool(asBytes && memory, processors)
  }

  get isEmpty(): boolean {
    return this.#parcel.length === 0
  }

  pack(mail: FromProcessor, frames?: Buffer): void {
    const parcel = this.#parcel
    if (mail._tag !== "Requests" || frames === undefined) return void parcel.push(mail)
    const isShared = this.frames.holds(frames)
    if (isShared) this.#lent.set(mail.connectionId, frames)
    else if (frames.length >= TRANSFER_BYTES_MIN) this.#transfers.push(frames.buffer as ArrayBuffer)
    if (this.#asBytes === undefined) return void parcel.push(mail)

    const { charge, connectionId, credits, requests } = mail
    parcel.push(Kind.Requests, connectionId, credits, charge?.lane ?? 0, charge?.bytes ?? 0)
    parcel.push(isShared ? frames.byteOffset : frames.buffer, requests.length)
    for (const request of requests) this.#asBytes.packFindings(request, parcel)
  }

  /** Yields all that was packed since the last call, with the buffers to move along. */
  seal(): readonly [Parcel, Array<ArrayBuffer>] {
    const sealed = [this.#parcel, this.#transfers] as const
    this.#parcel = []
    this.#transfers = []
    return sealed
  }

  unpack(parcel: Parcel): Array<ToProcessor> {
    return unpackEach(parcel, (kind, next): ToProcessor => {
      if (kind === Kind.Taken) return { _tag: "Taken", credits: next() }
      return kind === Kind.Released ? { _tag: "Released", charge: unpackCharge(next) } : this.#unpackResponses(next)
    })
  }

  #unpackResponses(next: Next): Responses {
    const connectionId = next<number>()
    const frames = this.#lent.get(connectionId)
    if (frames !== undefined) this.frames.giveBack(frames)
    this.#lent.delete(connectionId)
    return {
      _tag: "Responses",
      connectionId,
      responses: [],
      closeReason: next(),
      confirm: next(),
      times: next(),
      throttleMs: next(),
      isWide: next(),
      framed: unpackSlices(next)
    }
  }
}

/** The main thread's end. */
export class MainEnd {
  readonly #protocol: Protocol
  readonly #shared: Buffer

  constructor(protocol: Protocol, memory: SharedArrayBuffer) {
    this.#protocol = protocol
    this.#shared = Buffer.from(memory)
  }

  /** Responses that are not yet encoded, nor to be here, are cloned, for the Processor to encode. */
  pack(mails: ReadonlyArray<ToProcessor>, encodesHere: boolean = this.#protocol.asBytes !== undefined): Parcel {
    const parcel: Parcel = []
    for (const mail of mails) {
      if (mail._tag === "Taken") {
        parcel.push(Kind.Taken, mail.credits)
      } else if (mail._tag === "Released") {
        parcel.push(Kind.Released, mail.charge.lane, mail.charge.bytes)
      } else if (mail._tag === "Responses" && (encodesHere || mail.framed !== undefined)) {
        const { framed, responses } = mail
        const { fault, slices } = framed === undefined ? frameResponses(this.#protocol, responses) : { slices: framed }
        parcel.push(Kind.Responses, mail.connectionId, fault ?? mail.closeReason, mail.confirm, mail.times)
        parcel.push(mail.throttleMs, mail.isWide)
        packSlices(parcel, slices)
      } else {
        parcel.push(mail)
      }
    }
    return parcel
  }

  unpack(parcel: Parcel): Array<FromProcessor> {
    return unpackEach<FromProcessor>(parcel, (_requests, next) => this.#unpackRequests(next))
  }

  #unpackRequests(next: Next): Requests {
    const connectionId = next<number>()
    const credits = next<number>()
    const charge = unpackCharge(next)
    const place = next<number | ArrayBuffer>()
    const bytes = typeof place === "number" ? this.#shared : Buffer.from(place)
    const requests: Array<unknown> = []
    for (let left = next<number>(), end = typeof place === "number" ? place : 0; left > 0; left--) {
      const start = end + PREFIX_BYTES
      end = start + bytes.readInt32BE(end)
      requests.push(this.#protocol.asBytes?.reread(bytes.subarray(start, end), next))
    }
    return { _tag: "Requests", connectionId, requests, credits, charge: charge.bytes > 0 ? charge : undefined }
  }
}
