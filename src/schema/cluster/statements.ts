/** Every statement that a broker sends, with its parameters and its rows. None is sent once for each partition. */
import * as Schema from "effect/Schema"
import { ExtentRow, LogRow, News, SnapshotRow } from "./rows.ts"

export interface Statement<Params extends ReadonlyArray<unknown>, Row> {
  readonly sql: string
  /** Bulk work has connections of its own, so that it never holds up a lease or a commit. */
  readonly lane: "urgent" | "bulk"
  /** Arrays and objects are sent as JSON. */
  readonly encode: (params: Params) => ReadonlyArray<unknown>
  readonly decode: (rows: unknown) => ReadonlyArray<Row>
}

const encodeParam = (value: unknown): unknown =>
  typeof value === "number"
    ? String(value)
    : typeof value === "object" && value !== null && !(value instanceof Uint8Array)
    ? JSON.stringify(value)
    : value

const inLane =
  (lane: "urgent" | "bulk") =>
  <Params extends ReadonlyArray<unknown> = []>() =>
  <Row>(row: Schema.Codec<Row, unknown>, sql: string): Statement<Params, Row> => ({
    sql,
    lane,
    encode: (params) => params.map(encodeParam),
    decode: Schema.decodeUnknownSync(Schema.Array(row))
  })

const urgent = inLane("urgent")
const bulk = inLane("bulk")

type Rows = ReadonlyArray<object>
const Nothing = Schema.Unknown
const Verdict = Schema.Struct({ isDone: Schema.Boolean })
const NOW_MS = `extract(epoch from clock_timestamp())::float8 * 1000 as "nowMs"`

export const readSchemaVersion = urgent()(Schema.Struct({ version: Schema.Int }), `select version from schema_version`)

export const foundCluster = urgent<[clusterId: string]>()(
  Nothing,
  `insert into cluster (cluster_id) values ($1) on conflict do nothing`
)

export const readIdentity = urgent()(
  Schema.Struct({ clusterId: Schema.String, folder: Schema.String, hasObjects: Schema.Boolean }),
  `select cluster_id as "clusterId", folder::text, has_objects as "hasObjects" from cluster`
)

export const adoptObjects = urgent()(Nothing, `update cluster set has_objects = true`)

export const claimLease = urgent<[nodeId: number, process: string, listeners: Rows, leaseMs: number]>()(
  Schema.Struct({
    claim: Schema.Union([
      Schema.TaggedStruct("Granted", { session: Schema.Int }),
      Schema.TaggedStruct("Taken", { forMs: Schema.Number })
    ]),
    nowMs: Schema.Number
  }),
  `select claim_lease($1, $2, $3, $4) as claim, ${NOW_MS}`
)

export const renewLease = urgent<[session: number, leaseMs: number]>()(
  Schema.Struct({ isDone: Schema.Boolean, nowMs: Schema.Number }),
  `select renew_lease($1, $2) as "isDone", ${NOW_MS}`
)

export const endLease = urgent<[process: string]>()(Nothing, `select end_lease($1)::text`)

export const assignLeaders = urgent<[layoutVersion: number, moves: Rows]>()(
  Nothing,
  `select assign_leaders($1, $2)::text`
)

export const readNews = urgent<[catalogVersion: number, layoutVersion: number]>()(
  News,
  `select (select version from schema_version) as "schemaVersion", catalog_version::float8 as "catalogVersion",
    forgotten_version::float8 as "forgottenVersion", layout_version::float8 as "layoutVersion",
    (select coalesce(json_agg(json_build_object('version', version, 'change', change) order by version, ordinal), '[]')
      from catalog where version > case when $1::bigint < forgotten_version then 0 else $1 end) as catalog,
    (select coalesce(json_agg(m order by "nodeId"), '[]')
      from (select node_id as "nodeId", session, listeners from members) as m) as members,
    (select coalesce(json_agg(p order by id), '[]') from (
      select id, topic_id as "topicId", index, node_id as "nodeId", session, epoch, end_offset > 0 as "wasWritten"
      from logs where assigned_in > $2::bigint
    ) as p) as placements
  from cluster`
)

export const commitCatalog = urgent<
  [catalogVersion: number, token: string, entries: Rows, topics: Rows, versionsRemembered: number]
>()(Verdict, `select commit_catalog($1, $2, $3, $4, $5) as "isDone"`)

const IDS = (param: string): string => `array(select json_array_elements_text(${param})::bigint)`

export const fenceLogs = urgent<[session: number, opening: string, ids: ReadonlyArray<number>]>()(
  Nothing,
  `select fence_logs($1, $2, ${IDS("$3")})::text`
)

export const readLogs = urgent<[opening: string, ids: ReadonlyArray<number>, snapshotBytesMax: number]>()(
  LogRow,
  `select id::float8, epoch, logs.end_offset::float8 as "endOffset", bounds,
    (select coalesce(json_agg(json_build_object('id', id, 'summary', summary)), '[]')
      from segments where log_id = logs.id) as segments,
    snapshots.end_offset::float8 as "snapshotOffset",
    case when octet_length(bytes) <= $3::int then bytes end as "snapshotBytes"
  from logs left join snapshots on log_id = id where opening = $1::uuid and id = any(${IDS("$2")})`
)

export const readSnapshot = bulk<[logId: number]>()(
  SnapshotRow,
  `select end_offset::float8 as "offset", bytes from snapshots where log_id = $1::bigint`
)

export const commitLogs = urgent<[
  session: number,
  turn: number,
  logs: Rows,
  segments: Rows,
  drops: Rows,
  extents: Rows,
  snapshots: Rows,
  object: string | null,
  batches: Uint8Array | null,
  snapshotBytes: Uint8Array
]>()(
  Schema.Struct({ refused: Schema.Array(Schema.Int) }),
  `select commit_logs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) as refused`
)

export const extendDraft = bulk<[
  session: number,
  logId: number,
  draft: string,
  isNew: boolean,
  extents: Rows,
  object: string | null,
  batches: Uint8Array | null
]>()(Verdict, `select extend_draft($1, $2, $3, $4, $5, $6, $7) as "isDone"`)

/** The first extent is not counted towards `bytesMax`, since the reader may want only its end. */
export const findExtents = bulk<[lookups: Rows]>()(
  ExtentRow,
  `select lookup, end_offset::float8 as "endOffset", size_bytes as "sizeBytes", object, position, bytes
  from json_to_recordset($1)
    as l(lookup int, segment uuid, "from" bigint, "bytesMax" int, "extentsMax" int, "timestamp" float8),
  lateral (
    select *, sum(size_bytes) over onward - size_bytes - first_value(size_bytes) over onward as bytes_before
    from extents
    where segment_id = l.segment and end_offset > l."from" and (l."timestamp" is null or max_timestamp >= l."timestamp")
    window onward as (order by end_offset rows unbounded preceding) order by end_offset limit l."extentsMax"
  ) as e
  where bytes_before < l."bytesMax" order by lookup, end_offset`
)

export const sweep = bulk<[graceMs: number, rowsMax: number, bytesMax: number]>()(
  Schema.Struct({ hasMore: Schema.Boolean }),
  `select sweep($1, $2, $3) as "hasMore"`
)

export const advanceHorizon = bulk<[horizon: string]>()(
  Schema.Struct({ listedUpTo: Schema.String }),
  `select advance_horizon($1)::text, listed_up_to as "listedUpTo" from cluster`
)

export const suspectListed = bulk<[names: ReadonlyArray<string>, listedUpTo: string]>()(
  Nothing,
  `with moved as (update cluster set listed_up_to = $2)
  insert into suspects select name from json_array_elements_text($1) as name
  where not exists (select from extents where object = name collate "C") on conflict do nothing`
)

/** Only before the horizon is "unused" final. */
export const judgeSuspects = bulk<[countMax: number]>()(
  Schema.Struct({ object: Schema.String, isUsed: Schema.Boolean }),
  `select object, exists (select from extents where object = suspects.object) as "isUsed"
  from suspects where object < (select horizon from cluster) order by object limit $1::int`
)

export const dismissSuspects = bulk<[names: ReadonlyArray<string>]>()(
  Nothing,
  `delete from suspects where object = any(array(select json_array_elements_text($1)))`
)
