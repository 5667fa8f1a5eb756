/** Finds the times at which two members of a group both held a partition. */
import type { Member } from "../clients/Client.ts"

type History = Pick<Member, "ownership" | "latenessMs">

const tenuresOf = ({ latenessMs, ownership }: History, member: number) =>
  ownership.flatMap(({ atMs, partitions }, index) => {
    const untilMs = (ownership[index + 1]?.atMs ?? Infinity) - latenessMs
    return partitions.map((partition) => ({ member, partition, fromMs: atMs, untilMs }))
  })

export const doubleOwnership = (members: ReadonlyArray<History>) => {
  const tenures = members.flatMap(tenuresOf)
  return tenures.flatMap((a) =>
    tenures
      .filter((b) => a.member < b.member && a.partition === b.partition)
      .map((b) => ({ b, sharedMs: Math.min(a.untilMs, b.untilMs) - Math.max(a.fromMs, b.fromMs) }))
      .filter(({ sharedMs }) => sharedMs > 0)
      .map(({ b, sharedMs }) =>
        `members ${a.member} and ${b.member} shared partition ${a.partition} for ${sharedMs} ms`
      )
  )
}
