/** What the tests ask of a client. */
import { type Child, eventually } from "../support/process.ts"

export const allCodecs = ["none", "gzip", "snappy", "lz4", "zstd"] as const
export type Codec = typeof allCodecs[number]

/** The classic protocol with an eager or a cooperative assignor, or the protocol of KIP-848. */
export type Protocol = "eager" | "cooperative" | "kip848"

export interface Client {
  readonly name: string
  readonly codecs: ReadonlyArray<Codec>
  /** Those that the group scenario runs with. */
  readonly protocols: ReadonlyArray<Protocol>
  /** Whether, as it leaves, it may commit past one record that it never shows, whichever broker it reads from. */
  readonly skipsOneOnLeaving?: boolean
  /** Fetches and builds it. */
  prepare(): Promise<unknown>
  produce(
    bootstrap: string,
    topic: string,
    codec: Codec,
    records: ReadonlyArray<{ key: string; value: string }>
  ): Promise<void>
  consume(bootstrap: string, group: string, protocol: Protocol, topics: ReadonlyArray<string>): Promise<Member>
}

export interface Consumed {
  readonly partition: number
  readonly offset: number
  readonly key: string
  readonly value: string
  /** The value of its one header. */
  readonly origin: string
}

/** All that a member owns from `atMs` on. */
export interface Ownership {
  readonly atMs: number
  readonly partitions: ReadonlyArray<number>
}

export interface Member {
  readonly child: Child
  readonly records: Array<Consumed>
  readonly ownership: Array<Ownership>
  /** How late a change of ownership may have been timed. */
  readonly latenessMs: number
  /** Leaves the group in good order. */
  leave(): Promise<void>
}

/** Follows a program's output, in the form that `clients.ts` describes. */
export const memberOf = (child: Child, askToLeave: () => unknown = () => child.stdin.end()): Member => {
  const records: Array<Consumed> = []
  const ownership: Array<Ownership> = []
  child.onLine("stdout", (line) => {
    const [kind, ...fields] = line.split("\t")
    if (kind === "owns") {
      ownership.push({ atMs: Number(fields[0]), partitions: fields[1].split(",").filter(Boolean).map(Number) })
    } else if (kind === "record") {
      const [partition, offset, key, value, origin] = fields
      records.push({
        partition: Number(partition),
        offset: Number(offset),
        key,
        value,
        origin: origin.replace("origin=", "")
      })
    }
  })
  const leave = async () => {
    askToLeave()
    await eventually(
      () => `a member to exit:\n${child.stdout().slice(-3000)}\n${child.stderr().slice(-3000)}`,
      child.hasExited
    )
    const { code, stderr } = await child.exited
    if (code !== 0) throw new Error(`A member ended with ${code}\n${stderr.slice(-4000)}`)
  }
  return { child, records, ownership, latenessMs: 0, leave }
}
