/** Groups in the built program: on disk, killed without warning, and under `--dev`. */
import { expect, it, onTestFinished } from "vitest"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { type ProgramOptions, startProgram } from "../support/program.ts"
import { WireClient } from "../support/WireClient.ts"
import { textOf } from "./Rig.ts"
import { createTopic, WireGroup } from "./WireGroup.ts"

/** Longer than any test, so that a member which goes was not timed out. */
const LONG_SESSION = { sessionTimeoutMs: 600_000, rebalanceTimeoutMs: 600_000 }
const NO_DELAY = { "group.initial.rebalance.delay.ms": 0 }

const start = async (options: ProgramOptions) => {
  const program = await startProgram(options)
  onTestFinished(program.close)
  const connect = async (groupId?: string) => new WireGroup(await WireClient.open(program.port), groupId)
  const crash = async () => {
    await program.stop("SIGKILL")
    return start({ ...options, dataDir: program.dataDir })
  }
  return { ...program, connect, crash }
}

it("keeps members of both protocols, their shares and their offsets across kill -9", async () => {
  const before = await start({ overrides: NO_DELAY })
  let [classic, modern] = [await before.connect("classic"), await before.connect("modern")]
  await createTopic(classic.client)
  const member = await classic.joinAlone({ ...LONG_SESSION, instanceId: "host-1" }, 9)
  const { memberEpoch } = await modern.beat({ memberId: "a" })
  await classic.commit([1, 2], member)
  await modern.commit([3, 4], { memberId: "a", generationId: memberEpoch })
  const described = [await classic.describe(), await modern.describe()]
  expect(described).toMatchObject([{ groupState: "Stable" }, { groupState: "Stable" }])

  const after = await before.crash()
  classic = await after.connect("classic")
  modern = await after.connect("modern")
  expect([await classic.describe(), await modern.describe()]).toEqual(described)
  expect([await classic.committed(), await modern.committed()]).toEqual([[1, 2], [3, 4]])
  expect(await classic.heartbeat(member)).toBe(ErrorCode.None)
  expect(await modern.beat({ memberId: "a", memberEpoch })).toMatchObject({ errorCode: 0, memberEpoch })
})

it("loses no acknowledged commit when it is killed amid commits and compaction", async () => {
  const PARTITIONS = 200
  const overrides = { "offsets.topic.segment.bytes": 2 ** 20, "log.cleaner.backoff.ms": 1 }
  let broker = await start({ overrides })
  await createTopic((await broker.connect()).client, "t", PARTITIONS)
  let sent = 0
  for (const commits of [90, 130]) {
    const group = await broker.connect()
    const commit = () => group.commit(Array(PARTITIONS).fill(++sent))
    for (let count = 0; count < commits; count++) expect(await commit()).toBe(ErrorCode.None)
    const acknowledged = sent
    void commit().catch(() => {})
    broker = await broker.crash()
    const found = await (await broker.connect()).committed()
    expect([acknowledged, sent]).toContain(found[0])
    expect(found).toEqual(Array(PARTITIONS).fill(found[0]))
  }
})

it("restores a group whose record is larger than a segment", async () => {
  const before = await start({ overrides: NO_DELAY })
  const group = await before.connect()
  const member = await group.join(LONG_SESSION)
  const share = "x".repeat(5 * 2 ** 20)
  expect((await group.sync(member, { [member.memberId]: share })).errorCode).toBe(ErrorCode.None)
  const { assignment } = await (await (await before.crash()).connect()).sync(member)
  expect(textOf(assignment) === share).toBe(true)
})

it("answers a waiting join when it is asked to stop", async () => {
  const broker = await start({ overrides: NO_DELAY })
  const group = await broker.connect()
  await group.joinAlone(LONG_SESSION)
  const joining = (await broker.connect()).join(LONG_SESSION)
  await group.untilSize(2)
  expect(await broker.stop()).toBe(0)
  expect((await joining).errorCode).toBe(ErrorCode.CoordinatorNotAvailable)
})

it("lets a restarted consumer in without a wait under --dev, also after its own restart", async () => {
  const before = await start({ args: ["--dev"] })
  const [first, second] = [await before.connect(), await before.connect()]
  const joining = first.join(LONG_SESSION)
  await second.untilSize(1)
  // With an initial delay it would still be preparing.
  expect((await second.describe()).groupState).toBe("CompletingRebalance")
  await first.sync(await joining)
  first.client.close()
  expect((await second.join(LONG_SESSION)).members).toHaveLength(1)
  second.client.close()

  const third = await before.connect()
  await third.joinAlone(LONG_SESSION)
  const after = await before.crash()
  expect((await (await after.connect()).join(LONG_SESSION)).members).toHaveLength(1)
})
