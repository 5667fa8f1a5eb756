/** The broker's settings for transactions. */
import { int, setting } from "./Setting.ts"

const MIB = 2 ** 20
const MINUTE_MS = 60_000

export const transactionTable = {
  "transaction.max.timeout.ms": setting(int(1), 15 * MINUTE_MS),
  "transactional.id.expiration.ms": setting(int(1), 7 * 24 * 60 * MINUTE_MS),
  "transactional.id.max.count": setting(int(1), 100_000),
  "transaction.state.log.num.partitions": setting(int(1), 50),
  "transaction.state.log.segment.bytes": setting(int(MIB), 4 * MIB)
}
