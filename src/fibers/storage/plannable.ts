import type { CompactedLog } from "../../core/storage/compaction.ts"
import type { Ledger } from "../../services/log/Topics.ts"

/** A partition as it is now, for the plans of retention and compaction. */
export const plannable = ({ log: { cleaned, segments, startOffset }, stableOffset }: Ledger): CompactedLog => ({
  segments,
  startOffset,
  stableOffset,
  cleaned
})
