/** The words in which the log says what a member did to make its group rebalance. */
import { quoted } from "../../schema/settings/SettingError.ts"
import type { Session } from "./Group.ts"

/** `given` is the client's own account, which newer clients send. */
export const because = (memberId: string, deed: string, given?: string | null): string =>
  `member ${quoted(memberId)} ${deed}${given ? `, saying ${quoted(given)}` : ""}`

export const howSessionEnded = ({ isAbandoned }: Session): string =>
  isAbandoned ? "lost its last connection" : "sent no heartbeat within its session timeout"
