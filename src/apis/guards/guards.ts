/** What each API in `schema/messages/apis.ts` authorises. `docs/access.md` has it as a table. */
import type { Guard } from "../../requests/Guard.ts"
import { authenticationGuards } from "./authentication.ts"
import { clusterGuards } from "./cluster.ts"
import { groupGuards } from "./groups.ts"
import { offsetGuards } from "./offsets.ts"
import { recordGuards } from "./records.ts"
import { topicGuards } from "./topics.ts"
import { transactionGuards } from "./transactions.ts"

export const guards: ReadonlyArray<Guard> = [
  ...recordGuards,
  ...topicGuards,
  ...groupGuards,
  ...offsetGuards,
  ...transactionGuards,
  ...authenticationGuards,
  ...clusterGuards
]
