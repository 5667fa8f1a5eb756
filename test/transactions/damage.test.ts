/** A marker that cannot be read leaves its transaction to the producer's next one, whose outcome may differ. */
import { expect, it } from "@effect/vitest"
import { segmentFileName } from "../../src/schema/storage/folderFormat.ts"
import { PAUSE_MS, scripted } from "./support.ts"

const COMPACT = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0 }
const MARKERS_FILE = `/data/t-0/${segmentFileName(3, ".log")}`

const faults = {
  "damaged": (bytes) => bytes.map((byte, at) => at === 70 ? byte ^ 1 : byte),
  "cut off": () => Buffer.alloc(0)
}

it.effect.each(Object.keys(faults).flatMap((fault) => [[fault, true], [fault, false]]))(
  "compaction drops no committed record for a marker that is %s (committed: %s), and restoring it mends all",
  ([fault, committed]) =>
    scripted(async ({ pass, start }) => {
      const first = await start({ topicSettings: COMPACT, settings: { "log.cleaner.enable": false } })
      const p = await first.producer()
      await p.put("k=1")
      await p.end(true)
      await p.put("k=2")
      await first.roll()
      await p.end(committed)
      if (fault === "cut off") await first.roll()
      await p.put("j=3")
      await p.end(!committed)
      await pass(3000)

      const disk = first.disk.afterKill()
      const intact = Buffer.from(disk.find(MARKERS_FILE).bytes)
      disk.damage(MARKERS_FILE, faults[fault])
      await start({ disk })
      await pass(3 * PAUSE_MS)

      const restored = disk.afterKill()
      restored.damage(MARKERS_FILE, () => intact)
      const { client } = await start({ disk: restored })
      await pass(3 * PAUSE_MS)
      expect(await p.copy({ client }).visible()).toBe(committed ? "2" : "1 3")
    })()
)
