/** Which records the message browser asks for, and which it keeps. */
import type { BrowsedEntry, PartitionOffsets, RecordPage, TopicView } from "../schema/views.ts"
import { ask } from "./poll.ts"

export const PAGE_RECORDS = 50
/** A tail of a wide topic takes its partitions in turns. */
const PARTITIONS_PER_LOOK_MAX = 16

export type Row = BrowsedEntry & { readonly partition: number }

export interface Reading {
  /** Newest first. */
  readonly rows: ReadonlyArray<Row>
  /** Where each partition has been read to, with the one that has waited longest first. */
  readonly nextOffsets: ReadonlyMap<number, number>
}

export const NOTHING_READ: Reading = { rows: [], nextOffsets: new Map() }

export const readPage = async (name: string, partition: number, from: number): Promise<Reading> => {
  const { entries, nextOffset } = await ask<RecordPage>("records", { name, partition, from, count: PAGE_RECORDS })
  return {
    rows: entries.map((entry) => ({ ...entry, partition })).reverse(),
    nextOffsets: new Map([[partition, nextOffset]])
  }
}

const timeOf = (row: Row): number => "timestamp" in row ? row.timestamp : Number.MAX_SAFE_INTEGER

/** Adds what is new. It skips what would not fit on the page, so it never falls behind a fast producer. */
export const readTail = async (topic: TopicView, only: number | undefined, last: Reading): Promise<Reading> => {
  const nextOffsets = new Map(last.nextOffsets)
  const turns = new Map(Array.from(nextOffsets.keys(), (partition, turn) => [partition, turn]))
  const fromOf = ({ endOffset, partition, startOffset }: PartitionOffsets & { readonly partition: number }): number =>
    Math.max(nextOffsets.get(partition) ?? 0, startOffset, endOffset - PAGE_RECORDS)
  const due = topic.partitions.flatMap(({ log, partition }) => log === null ? [] : { ...log, partition })
    .filter((each) => (only ?? each.partition) === each.partition && fromOf(each) < each.endOffset)
    .sort((a, b) => (turns.get(a.partition) ?? -1) - (turns.get(b.partition) ?? -1))

  let rows = last.rows
  for (const each of due.slice(0, PARTITIONS_PER_LOOK_MAX)) {
    const news = await readPage(topic.name, each.partition, fromOf(each))
    nextOffsets.delete(each.partition)
    nextOffsets.set(each.partition, news.nextOffsets.get(each.partition)!)
    rows = [...news.rows, ...rows]
  }
  // Offsets order one partition, and only time can order several.
  if (only === undefined) rows = rows.toSorted((a, b) => timeOf(b) - timeOf(a))
  return { rows: rows.slice(0, PAGE_RECORDS), nextOffsets }
}
