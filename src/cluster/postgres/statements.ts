/**
 * Every statement that a broker sends, with its parameters and its rows. Partitions share statements, and what grows with
 * the cluster's age or size is read and changed a page at a time.
 */
import * as Schema from "effect/Schema"
import { ExtentRow, LogRow, NewsPage, SnapshotRow } from "../../schema/clusterRows.ts"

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
      Schema.TaggedStruct("Granted", { session: Schema.Int, timeMs: Schema.Int }),
      Schema.TaggedStruct("Taken", { forMs: Schema.Number })
    ])
  }),
  `select grant_lease($1, $2, $3, $4) as claim`
)

/** Yields the cluster's time, unless the lease has ended. */
export const renewLease = urgent<[session: number]>()(
  Schema.Struct({ timeMs: Schema.NullOr(Schema.Int) }),
  `select renew_lease($1)::float8 as "timeMs"`
)

export const endLease = urgent<[process: string]>()(Nothing, `select end_lease($1)::text`)

export const assignLeaders = urgent<[layoutVersion: number, moves: Rows]>()(
  Nothing,
  `select assign_leaders($1, $2)::text`
)

/** It starts after these places. The Catalog's page also ends once it has `bytesMax`. */
export const readNews = urgent<[
  catalogVersion: number,
  ordinal: number,
  layoutVersion: number,
  logId: number,
  rowsMax: number,
  bytesMax: number
]>()(
  NewsPage,
  `select (select version from schema_version) as "schemaVersion", catalog_version::float8 as "catalogVersion",
    forgotten_version::float8 as "forgottenVersion", layout_version::float8 as "layoutVersion",
    (select coalesce(json_agg(m order by "nodeId"), '[]')
      from (select node_id as "nodeId", session, listeners from members) as m) as members,
    coalesce(c.page, '[]') as catalog, coalesce(p.page, '[]') as placements, c.has_more or p.has_more as "hasMore"
  from cluster, (
    select count(*) = $5::int or coalesce(max(bytes_before), 0) >= $6::int as has_more,
      json_agg(json_build_object('version', version, 'ordinal', ordinal, 'change', change) order by version, ordinal)
        filter (where bytes_before < $6::int) as page
    from (
      select version, ordinal, change,
        sum(octet_length(change)) over (order by version, ordinal rows unbounded preceding) - octet_length(change) as bytes_before
      from catalog where (version, ordinal) > ($1::bigint, $2::bigint) order by version, ordinal limit $5::int
    ) as changed
  ) as c, (
    select count(*) = $5::int as has_more, json_agg(placed order by "assignedIn", id) as page from (
      select id, topic_id as "topicId", index, node_id as "nodeId", session, epoch, assigned_in as "assignedIn",
        case when has_head then (select end_offset = 0 from head_of(id)) is not true else end_offset > 0 end as "wasWritten"
      from logs where (assigned_in, id) > ($3::bigint, $4::bigint) order by assigned_in, id limit $5::int
    ) as placed
  ) as p`
)

export const commitCatalog = urgent<
  [catalogVersion: number, token: string, entries: Rows, topics: Rows, versionsRemembered: number]
>()(Verdict, `select commit_catalog($1, $2, $3, $4, $5) as "isDone"`)

const IDS = (param: string): string => `array(select json_array_elements_text(${param})::bigint)`

export const fenceLogs = urgent<[session: number, opening: string, ids: ReadonlyArray<number>]>()(
  Nothing,
  `select fence_logs($1, $2, ${IDS("$3")})::text`
)

export const readLogs = urgent<
  [opening: string, ids: ReadonlyArray<number>, snapshotBytesMax: number, segmentsEachMax: number]
>()(
  LogRow,
  `select id::float8, epoch,
    (select json_build_object(
      'endOffset', end_offset, 'bounds', bounds,
      'segment', case when segment_id is not null then json_build_object('id', segment_id, 'summary', summary) end
    ) from head_of(logs.id)) as head,
    case when (select true from segments where log_id = logs.id offset $4::int limit 1) is null then (
      select coalesce(json_agg(json_build_object('id', id, 'summary', summary)), '[]') from segments where log_id = logs.id
    ) end as segments,
    snapshot.end_offset::float8 as "snapshotOffset",
    case when octet_length(bytes) <= $3::int then bytes end as "snapshotBytes"
  from logs left join snapshot_of(logs.id) as snapshot on true where opening = $1::uuid and id = any(${IDS("$2")})`
)

/** In order of id. There is no row if the log has been opened again, or has moved. */
export const readSegments = bulk<[opening: string, logId: number, afterId: string, countMax: number]>()(
  Schema.Struct({ segments: Schema.Unknown }),
  `select (
    select coalesce(json_agg(page order by id), '[]') from (
      select id, summary from segments where log_id = $2::bigint and id > $3::uuid order by id limit $4::int
    ) as page
  ) as segments from logs where id = $2::bigint and opening = $1::uuid`
)

export const readSnapshot = bulk<[logId: number]>()(
  SnapshotRow,
  `select end_offset::float8 as "offset", bytes from snapshot_of($1)`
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
  // It is null if the object is from before the horizon.
  Schema.Struct({ refused: Schema.NullOr(Schema.Array(Schema.Int)) }),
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

const EXTENTS_SEARCHED_MAX = 10_000

/**
 * The first extent is not counted towards `bytesMax`, since the reader may want only its end. A search for a timestamp
 * also yields the extent at which it gave up, from which the reader goes on.
 */
export const findExtents = bulk<[lookups: Rows]>()(
  ExtentRow,
  `select lookup, end_offset::float8 as "endOffset", size_bytes as "sizeBytes", object, position, bytes
  from json_to_recordset($1)
    as l(lookup int, segment uuid, "from" bigint, "bytesMax" int, "extentsMax" int, "timestamp" float8),
  lateral (
    select *, sum(size_bytes) over onward - size_bytes - first_value(size_bytes) over onward as bytes_before
    from (
      select *, row_number() over (order by end_offset rows unbounded preceding) as number from extents
      where segment_id = l.segment and end_offset > l."from" order by end_offset limit ${EXTENTS_SEARCHED_MAX}
    ) as searched
    where l."timestamp" is null or max_timestamp >= l."timestamp" or number = ${EXTENTS_SEARCHED_MAX}
    window onward as (order by end_offset rows unbounded preceding) order by end_offset limit l."extentsMax"
  ) as e
  where bytes_before < l."bytesMax" order by lookup, end_offset`
)

export const sweep = bulk<[graceMs: number, rowsMax: number, bytesMax: number]>()(
  Schema.Struct({ hasMore: Schema.Boolean }),
  `select sweep($1, $2, $3) as "hasMore"`
)

export const advanceTime = bulk<[session: number, byMs: number, graceMs: number]>()(
  Nothing,
  `select advance_time($1, $2, $3)::text`
)

export const recordAbandoned = bulk<[since: string, until: string]>()(
  Nothing,
  `insert into abandoned values ($1, $2) on conflict do nothing`
)

export const readListing = bulk()(
  Schema.Struct({ horizon: Schema.String, listedUpTo: Schema.String }),
  `select horizon, listed_up_to as "listedUpTo" from cluster`
)

const NAMES = (param: string): string => `array(select json_array_elements_text(${param}))`

/** Only before the horizon is "unused" final. */
export const suspectListed = bulk<[names: ReadonlyArray<string>, listedUpTo: string]>()(
  Schema.Struct({ strays: Schema.Array(Schema.String) }),
  `select suspect_listed(${NAMES("$1")}, $2) as strays`
)

export const judgeSuspects = bulk<[countMax: number]>()(
  Schema.Struct({ unused: Schema.NullOr(Schema.Array(Schema.String)) }),
  `select judge_suspects($1) as unused`
)

/** Those that are left come due at random, so that one for which a store refuses a whole request loses its company. */
export const dismissSuspects = bulk<[gone: ReadonlyArray<string>, left: ReadonlyArray<string>, withinMs: number]>()(
  Nothing,
  `with dismissed as (delete from suspects where object = any(${NAMES("$1")}))
  update suspects set due_ms = (select cluster_ms()) + 1 + random() * $3::int where object = any(${NAMES("$2")})`
)
