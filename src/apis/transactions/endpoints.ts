/** How each API in `schema/messages/transactions/apis.ts` is answered. */
import { addOffsetsToTxn } from "./AddOffsetsToTxn.ts"
import { addPartitionsToTxn } from "./AddPartitionsToTxn.ts"
import { describeTransactions } from "./DescribeTransactions.ts"
import { endTxn } from "./EndTxn.ts"
import { listTransactions } from "./ListTransactions.ts"
import { txnOffsetCommit } from "./TxnOffsetCommit.ts"
import { writeTxnMarkers } from "./WriteTxnMarkers.ts"

export const transactionEndpoints = [
  addOffsetsToTxn,
  addPartitionsToTxn,
  describeTransactions,
  endTxn,
  listTransactions,
  txnOffsetCommit,
  writeTxnMarkers
]
