/** The message browser: the live tail of a topic, or one partition a page at a time. */
import type { VNode } from "preact"
import { useRef, useState } from "preact/hooks"
import type { Excerpt, TopicView } from "../schema/views.ts"
import { bytes, count, moment } from "./format.ts"
import { Badge, Card, Name, Table, Trouble } from "./parts.tsx"
import { usePoll } from "./poll.ts"
import { NOTHING_READ, PAGE_RECORDS, type Reading, readPage, readTail, type Row } from "./reading.ts"

const EVERY_MS = 500
/** Past this, the partitions are too many for a menu. */
const CHOICES_MAX = 1000

const Bytes = ({ excerpt }: { excerpt: Excerpt | null }): VNode => {
  if (excerpt === null || excerpt.sizeBytes === 0) return <i class="absent">{excerpt === null ? "null" : "empty"}</i>
  return (
    <>
      <bdi class="bytes">{excerpt.text}</bdi>
      {excerpt.isHex && <Badge tone="plain">hex</Badge>}
      {excerpt.isCut && <Badge tone="plain">cut from {bytes(excerpt.sizeBytes)}</Badge>}
    </>
  )
}

const Content = ({ row }: { row: Row }): VNode => {
  if ("reason" in row) return <Badge tone="warn">{row.reason}, up to offset {count(row.lastOffset)}</Badge>
  if ("committed" in row) {
    return (
      <Badge tone={row.committed ? "plain" : "warn"}>
        {row.committed ? "Commit" : "Abort"} marker of producer {row.producerId}
      </Badge>
    )
  }
  const { items, leftOut } = row.headers
  return (
    <>
      <div class="value">
        <Bytes excerpt={row.value} />
      </div>
      {items.map(({ key, value }, at) => (
        <span class="header" key={at}>
          <Name>{key}</Name>: <Bytes excerpt={value} />
        </span>
      ))}
      {leftOut > 0 && <span class="header">and {count(leftOut)} more</span>}
    </>
  )
}

interface Choice {
  /** Undefined is all of them. */
  readonly partition: number | undefined
  /** Undefined is the tail. */
  readonly from: number | undefined
}

export const Messages = ({ topic }: { topic: TopicView }): VNode => {
  const [choice, choose] = useState<Choice>({ partition: topic.partitionCount === 1 ? 0 : undefined, from: undefined })
  const [isPaused, setPaused] = useState(false)
  const { from, partition } = choice
  const latest = useRef({ topic, isPaused })
  latest.current = { topic, isPaused }

  const step = async (last?: Reading): Promise<Reading> => {
    if (from !== undefined) return last ?? readPage(topic.name, partition ?? 0, from)
    return last && latest.current.isPaused ? last : readTail(latest.current.topic, partition, last ?? NOTHING_READ)
  }
  const { trouble, value } = usePoll(step, EVERY_MS, [choice])
  const { nextOffsets, rows } = value ?? NOTHING_READ

  const isLive = from === undefined && !isPaused
  const toggle = (): void => {
    setPaused(isLive)
    if (from !== undefined) choose({ partition, from: undefined })
  }
  const goTo = (offset: number): void => choose({ partition, from: Math.max(0, Math.floor(offset)) })
  const range = partition === undefined ? undefined : topic.partitions.at(partition)?.log
  const first = rows.at(-1)?.offset ?? from ?? 0
  const next = nextOffsets.get(partition ?? 0) ?? Infinity

  const shown = topic.partitions.filter((each) => (partition ?? each.partition) === each.partition)
  const leaders = new Set(shown.map(({ leader }) => leader))
  const nothing = shown.every(({ isOffline, log }) => log === null && !isOffline)
    ? `See the console of broker ${[...leaders].join(" or ")} for these messages`
    : isLive
    ? "No messages yet. New ones will show here"
    : "No messages here"

  const controls = (
    <div class="controls">
      <select
        aria-label="Partition"
        value={partition ?? ""}
        onChange={({ currentTarget: { value: text } }) =>
          choose({ partition: text === "" ? undefined : Number(text), from: undefined })}
      >
        <option value="">{topic.partitionsElsewhere > 0 ? "All led here" : "All partitions"}</option>
        {topic.partitions.slice(0, CHOICES_MAX).map((each) => (
          <option key={each.partition} value={each.partition}>Partition {each.partition}</option>
        ))}
      </select>
      {range && (
        <>
          <input
            type="number"
            min="0"
            placeholder="Offset"
            aria-label="Offset"
            onChange={({ currentTarget: { valueAsNumber } }) => Number.isNaN(valueAsNumber) || goTo(valueAsNumber)}
          />
          <button
            disabled={first <= range.startOffset}
            onClick={() => goTo(Math.min(first, from ?? first) - PAGE_RECORDS)}
          >
            Older
          </button>
          <button disabled={isLive || next >= range.endOffset} onClick={() => goTo(next)}>Newer</button>
        </>
      )}
      <button class="tail" aria-pressed={isLive} onClick={toggle}>Tail</button>
    </div>
  )

  return (
    <Card title="Messages" aside={controls}>
      <Trouble>{trouble}</Trouble>
      <Table
        rows={rows}
        keyOf={(row) => `${row.partition}:${row.offset}`}
        empty={value && nothing}
        columns={[
          { head: "Part.", kind: "number", cell: (row) => row.partition },
          { head: "Offset", kind: "number", cell: (row) => count(row.offset) },
          { head: "Time", kind: "tight", cell: (row) => "timestamp" in row && moment(row.timestamp) },
          {
            head: "Key",
            cell: (row) =>
              "key" in row && (
                <div class="key">
                  <Bytes excerpt={row.key} />
                </div>
              )
          },
          { head: "Value", kind: "wide", cell: (row) => <Content row={row} /> }
        ]}
      />
    </Card>
  )
}
