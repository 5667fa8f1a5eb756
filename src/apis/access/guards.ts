/** What each API in `schema/messages/apis.ts` authorises. `docs/access.md` has it as a table. */
import type { Guard } from "./Guard.ts"
import { authenticationGuards } from "./guards/authentication.ts"
import { clusterGuards } from "./guards/cluster.ts"
import { groupGuards } from "./guards/groups.ts"
import { offsetGuards } from "./guards/offsets.ts"
import { recordGuards } from "./guards/records.ts"
import { topicGuards } from "./guards/topics.ts"
import { transactionGuards } from "./guards/transactions.ts"

export const guards: ReadonlyArray<Guard> = [
  ...recordGuards,
  ...topicGuards,
  ...groupGuards,
  ...offsetGuards,
  ...transactionGuards,
  ...authenticationGuards,
  ...clusterGuards
]
