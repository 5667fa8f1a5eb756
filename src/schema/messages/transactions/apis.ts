/** The APIs of transactions. */
import type { Api } from "../../wire/Api.ts"
import { AddOffsetsToTxn } from "./AddOffsetsToTxn.ts"
import { AddPartitionsToTxn } from "./AddPartitionsToTxn.ts"
import { DescribeTransactions } from "./DescribeTransactions.ts"
import { EndTxn } from "./EndTxn.ts"
import { ListTransactions } from "./ListTransactions.ts"
import { TxnOffsetCommit } from "./TxnOffsetCommit.ts"
import { WriteTxnMarkers } from "./WriteTxnMarkers.ts"

export const transactionApis: ReadonlyArray<Api> = [
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  DescribeTransactions,
  EndTxn,
  ListTransactions,
  TxnOffsetCommit,
  WriteTxnMarkers
]
