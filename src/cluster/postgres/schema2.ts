/**
 * The second schema.
 *
 * While another session holds a snapshot, as pg_dump does, PostgreSQL keeps every version of a row, and a lookup by a
 * fixed key visits them all. So a row that changes often has a `serial` in its key, which each change raises. It is found
 * by `order by serial desc limit 1`, and changed by its `ctid`, which leaves the planner no other way.
 *
 * PostgreSQL's clock may jump, so only leases read it. All else goes by the cluster's time, which the collector moves on.
 */

const TABLES = `
alter table cluster add time_ms bigint not null default 0;

-- Brokers of schema 1 can commit nothing from here on, and stop as soon as they hear of it.
delete from members;
perform pg_notify('effect_broker', '');
alter table members drop expires_at, add unique (session);
create table leases (
  session bigint references members (session) on delete cascade,
  serial bigint not null default 0,
  span interval not null,
  granted_ms bigint not null,
  expires_at timestamptz not null,
  primary key (session, serial)
);
create view terms as select node_id, process, members.session, place, span, granted_ms, expires_at
  from members left join lateral (
    select ctid as place, * from leases where session = members.session order by serial desc limit 1
  ) as lease on true;

-- What a commit changes. A log's end_offset and bounds move here when it is first opened.
alter table logs drop turn, add has_head boolean not null default false;
create table heads (
  log_id bigint,
  serial bigint not null default 0,
  -- Who made the last commit, and its number.
  opening uuid,
  turn bigint not null default 0,
  end_offset bigint not null,
  bounds json,
  -- The segment that took the last batch. Its own row catches up when another takes one.
  segment_id uuid,
  summary json,
  primary key (log_id, serial)
) with (fillfactor = 50);
create function head_of(_log bigint)
returns table (place tid, opening uuid, turn bigint, end_offset bigint, bounds json, segment_id uuid, summary json)
language sql stable as $$
  select ctid, opening, turn, end_offset, bounds, segment_id, summary
  from heads where log_id = _log order by serial desc limit 1
$$;

alter table snapshots drop constraint snapshots_log_id_fkey, drop constraint snapshots_pkey,
  add serial bigint not null default 0, add primary key (log_id, serial);
create function snapshot_of(_log bigint) returns table (place tid, end_offset bigint, bytes bytea)
language sql stable as $$
  select ctid, end_offset, bytes from snapshots where log_id = _log order by serial desc limit 1
$$;

-- These three are read a page at a time.
drop index catalog_version_idx, logs_assigned_in_idx, segments_log_id_idx;
create index on catalog (version, ordinal);
create index on logs (assigned_in, id);
create index on segments (log_id, id);

-- Partitions of deleted topics, whose rows in other tables have yet to go.
create table deleted_logs (log_id bigint primary key, deleted_ms bigint not null);
create index on deleted_logs (deleted_ms);

alter table suspects add due_ms bigint not null default 0;
create index on suspects (due_ms);

-- Ranges of names in which an upload was given up. An object that no extent names is deleted only within one.
create table abandoned (since text collate "C", until text collate "C", primary key (until, since));
`

const TIME = `
create function wall_ms() returns bigint language sql as $$
  select (extract(epoch from clock_timestamp()) * 1000)::bigint
$$;

create function name_at(_ms bigint) returns text language sql immutable as $$
  select lpad(greatest(0, _ms)::text, 14, '0')
$$;

-- It never goes back. Schema 1 may have left the horizon anywhere, and no name may come before that.
create function cluster_ms() returns bigint language sql stable as $$
  select greatest(time_ms, nullif(horizon, '')::bigint) from cluster
$$;

create function cluster_time(_later_ms bigint) returns timestamptz language sql stable as $$
  select to_timestamp((cluster_ms() + _later_ms) / 1000.0)
$$;

drop function advance_horizon;
-- Only the first member's call counts, so the time runs no faster than that broker's own.
create function advance_time(_session bigint, _by_ms int, _grace_ms int) returns void language plpgsql as $$ begin
  perform lock_everyone();
  update cluster
    set time_ms = cluster_ms() + _by_ms, horizon = greatest(horizon, name_at(cluster_ms() + _by_ms - _grace_ms))
    where _session = (select session from members order by node_id limit 1);
end $$;

-- What schema 1 dated by a clock that was ahead.
update segments set discard_at = (select clock_timestamp()) where discard_at > (select clock_timestamp());

-- Schema 1 recorded no failed uploads. Objects after its last commit may be those of a database that was rolled back.
insert into abandoned
  values ('', coalesce((select max(object) from extents), (select '' from cluster), name_at(wall_ms())));
update cluster set listed_up_to = '';
`

const LEASES = `
-- Whoever holds a member's row holds up its renewals, and so must not wait long for a table that someone has locked.
create function be_impatient(_ms int) returns void language sql as $$
  select set_config('lock_timeout', _ms::text, true)
$$;

create or replace function lock_everyone() returns void language plpgsql as $$ begin
  perform be_durable();
  perform from cluster for update;
  perform from members order by node_id for update;
  perform be_impatient(2000);
end $$;

create or replace function holds_lease(_session bigint) returns boolean language plpgsql as $$ begin
  perform be_durable();
  perform from members where session = _session for update;
  perform be_impatient(500);
  return exists (select from terms where session = _session and expires_at > clock_timestamp());
end $$;

create function settle_leases() returns void language plpgsql as $$ declare _ended bigint[]; _granted_ms bigint; begin
  perform lock_everyone();
  -- The clock has gone back. A lease has no more than its span left, whatever the time.
  update leases set serial = serial + 1, expires_at = clock_timestamp() + span
    where ctid = any(array(select place from terms where expires_at > clock_timestamp() + span));
  select array_agg(session), min(granted_ms) into _ended, _granted_ms
    from terms where (expires_at > clock_timestamp()) is not true;
  if _ended is null then return; end if;
  delete from members where session = any(_ended);
  perform next_layout();
  -- With no live member as witness this may be a restored copy, which has missed commits.
  if exists (select from members) then
    insert into abandoned values (name_at(greatest(_granted_ms, cluster_ms() - 240000)), name_at(cluster_ms() + 1))
      on conflict do nothing;
  end if;
end $$;

drop function claim_lease, renew_lease;
create function grant_lease(_node int, _process uuid, _listeners json, _lease_ms int) returns json
language plpgsql as $$ declare _session bigint; _until timestamptz; _span interval := _lease_ms * interval '1 ms'; begin
  perform settle_leases();
  select expires_at into _until from terms where node_id = _node and process <> _process;
  if found then
    return json_build_object('_tag', 'Taken', 'forMs', greatest(0, extract(epoch from _until - clock_timestamp()) * 1000));
  end if;
  -- With no member nothing is under way, so the time may leap: past the names that a restored copy has missed.
  if not exists (select from members) then update cluster set time_ms = greatest(cluster_ms(), wall_ms()); end if;
  delete from members where node_id = _node;
  insert into members (node_id, process, listeners) values (_node, _process, _listeners) returning session into _session;
  insert into leases (session, span, granted_ms, expires_at) values (_session, _span, cluster_ms(), clock_timestamp() + _span);
  perform next_layout();
  return json_build_object('_tag', 'Granted', 'session', _session, 'timeMs', cluster_ms());
end $$;

-- Yields the cluster's time, unless the lease has ended.
create function renew_lease(_session bigint) returns bigint language plpgsql as $$ begin
  if exists (select from terms where (expires_at between clock_timestamp() and clock_timestamp() + span) is not true) then
    perform settle_leases();
  end if;
  if not holds_lease(_session) then return null; end if;
  update leases set serial = serial + 1, expires_at = clock_timestamp() + span
    where ctid = (select place from terms where session = _session);
  return cluster_ms();
end $$;
`

const CATALOG = `
create or replace function commit_catalog(_decided_on bigint, _token uuid, _entries json, _topics json, _remembered int)
returns boolean language plpgsql as $$ declare _version bigint := _decided_on + 1; _layout bigint; begin
  perform be_durable();
  perform from cluster for update;
  perform be_impatient(2000);
  if (select catalog_version from cluster) <> _decided_on then
    return exists (select from catalog_commits where version = _version and token = _token);
  end if;
  update cluster set catalog_version = _version, forgotten_version = greatest(forgotten_version, _version - _remembered);
  insert into catalog_commits values (_version, _token);
  insert into catalog select key, _version, ordinal, "isRemoval", change
    from json_to_recordset(_entries) as e(key text, ordinal int, "isRemoval" boolean, change text)
    on conflict (key) do update
    set version = _version, ordinal = excluded.ordinal, is_removal = excluded.is_removal, change = excluded.change;
  delete from catalog_commits where version = _version - _remembered;
  delete from catalog where version = _version - _remembered and is_removal;
  perform pg_notify('effect_broker', '');
  if json_array_length(_topics) = 0 then return true; end if;

  perform lock_everyone();
  _layout := next_layout();
  insert into logs (topic_id, index, assigned_in)
    select t.id, generate_series((select coalesce(max(index) + 1, 0) from logs where topic_id = t.id), t.count - 1), _layout
    from json_to_recordset(_topics) as t(id text, count int);
  with deleted as (
    delete from logs
    where topic_id = any(array(select id from json_to_recordset(_topics) as t(id text, count int) where count = 0))
    returning id
  ) insert into deleted_logs select id, (select cluster_ms()) from deleted;
  return true;
end $$;
`

const LOGS = `
create or replace function fence_logs(_session bigint, _opening uuid, _ids bigint[]) returns void
language plpgsql as $$ begin
  if not holds_lease(_session) then return; end if;
  insert into heads (log_id, end_offset, bounds)
    select id, end_offset, bounds from logs where id = any(_ids) and session = _session and not has_head;
  update logs set opening = _opening, has_head = true where id = any(_ids) and session = _session;
end $$;

create function save_snapshots(_snapshots json, _logs bigint[], _bytes bytea) returns void language plpgsql as $$ begin
  with saved as (
    select log, "endOffset", position, "sizeBytes", (select place from snapshot_of(log))
    from json_to_recordset(_snapshots) as s(log bigint, "endOffset" bigint, position int, "sizeBytes" int)
    where log in (select unnest(_logs))
  ), replaced as (
    update snapshots
    set serial = serial + 1, end_offset = "endOffset", bytes = substring(_bytes from position + 1 for "sizeBytes")
    from saved where snapshots.ctid = place
  ) insert into snapshots (log_id, end_offset, bytes)
    select log, "endOffset", substring(_bytes from position + 1 for "sizeBytes") from saved where place is null;
end $$;

-- Yields the logs that it refused, or null if the object came too late for all. Running it again changes nothing.
create or replace function commit_logs(
  _session bigint, _turn bigint, _logs json, _segments json, _drops json, _extents json, _snapshots json,
  _object text, _batches bytea, _snapshot_bytes bytea
) returns json language plpgsql as $$ declare _taken bigint[]; _rolls json; _roll record; begin
  if not holds_lease(_session) then
    return (select json_agg(id) from json_to_recordset(_logs) as l(id bigint));
  end if;
  if _object is not null then
    if _object < (select horizon from cluster) then return null; end if;
  end if;
  with taken as (
    update heads set serial = serial + 1, opening = l.opening, turn = _turn,
      end_offset = coalesce(l."endOffset", head.end_offset), bounds = coalesce(l.bounds, head.bounds),
      segment_id = coalesce(l.segment, head.segment_id), summary = coalesce(l.summary, head.summary)
    from json_to_recordset(_logs) as l(
      id bigint, opening uuid, "baseOffset" bigint, "endOffset" bigint, bounds json, draft uuid, segment uuid, summary json
    ), head_of(l.id) as head
    where heads.ctid = head.place
      and (select session = _session and opening = l.opening from logs where id = l.id)
      and (head.opening is distinct from l.opening or head.turn < _turn)
      and head.end_offset = coalesce(l."baseOffset", head.end_offset)
      and (l.draft is null or (select discard_at > cluster_time(0) from segments where id = l.draft))
    returning l.id as log, heads.segment_id as segment, heads.summary, head.segment_id as former, head.summary as sealed
  ) select array_agg(log), json_agg(taken) filter (where segment is distinct from former) into _taken, _rolls from taken;

  perform add_extents(_extents, _taken, _object, _batches);
  if _rolls is not null then
    for _roll in select * from json_to_recordset(_rolls) as r(log bigint, segment uuid, summary json, former uuid, sealed json)
    loop
      update segments set summary = _roll.sealed where id = _roll.former and log_id is not null;
      insert into segments (id, log_id, summary) values (_roll.segment, _roll.log, _roll.summary) on conflict do nothing;
    end loop;
  end if;
  if json_array_length(_segments) > 0 then
    insert into segments (id, log_id, summary)
      select id, log, summary from json_to_recordset(_segments) as s(log bigint, id uuid, summary json)
      where log in (select unnest(_taken))
      on conflict (id) do update set log_id = excluded.log_id, summary = excluded.summary, discard_at = null;
  end if;
  if json_array_length(_drops) > 0 then
    update segments set log_id = null, discard_at = (select cluster_time(0)) where id = any(array(
      select id from json_to_recordset(_drops) as d(log bigint, id uuid) where log in (select unnest(_taken))
    ));
  end if;
  if json_array_length(_snapshots) > 0 then perform save_snapshots(_snapshots, _taken, _snapshot_bytes); end if;

  if cardinality(_taken) = json_array_length(_logs) then return '[]'; end if;
  return (
    select coalesce(json_agg(l.id), '[]') from json_to_recordset(_logs) as l(id bigint, opening uuid)
    where (select opening = l.opening and turn = _turn from head_of(l.id)) is not true
  );
end $$;

create or replace function extend_draft(
  _session bigint, _log bigint, _draft uuid, _is_new boolean, _extents json, _object text, _batches bytea
) returns boolean language plpgsql as $$ begin
  if not may_write(_session, _object) then return false; end if;
  if _is_new then insert into segments (id, discard_at) values (_draft, 'infinity'); end if;
  update segments set discard_at = cluster_time(3600000) where id = _draft and discard_at > cluster_time(0);
  if not found then return false; end if;
  perform add_extents(_extents, array[_log], _object, _batches);
  return true;
end $$;
`

const COLLECTION = `
-- So that no suspect is cleared while another collector deletes its last extent.
create function lock_collectors() returns void language sql as $$ select pg_advisory_xact_lock(x'65666263'::int) $$;

create function is_used(_object text) returns boolean language sql stable as $$
  select exists (select from extents where object = _object collate "C")
$$;

-- Deletes some of what has been discarded for longer than the grace, and is true if there may be more.
create or replace function sweep(_grace_ms int, _rows_max int, _bytes_max int) returns boolean language plpgsql as $$
declare _due timestamptz := cluster_time(-_grace_ms); _logs bigint[]; _segments uuid[]; begin
  perform lock_collectors();
  _segments := array(select id from segments where discard_at < _due and log_id is null order by discard_at limit _rows_max);
  with some_extents as (
    select place, sum(weight) over (rows unbounded preceding) - weight as bytes_before
    from (
      select ctid as place, coalesce(octet_length(bytes), 0) as weight from extents
      where segment_id = any(_segments) limit _rows_max
    ) as e
  ), deleted as (
    delete from extents where ctid = any(array(select place from some_extents where bytes_before < _bytes_max))
    returning object
  ) insert into suspects select distinct object from deleted where object is not null on conflict do nothing;
  delete from segments where id = any(_segments) and (select true from extents where segment_id = segments.id limit 1) is null;
  if cardinality(_segments) > 0 then return true; end if;

  _logs := array(select log_id from deleted_logs where deleted_ms < cluster_ms() - _grace_ms order by deleted_ms limit 256);
  update segments set log_id = null, discard_at = '-infinity'
    where id = any(array(select id from segments where log_id = any(_logs) limit _rows_max));
  if found then return true; end if;
  delete from snapshots where log_id = any(_logs);
  delete from heads where log_id = any(_logs);
  delete from deleted_logs where log_id = any(_logs);
  return found;
end $$;

-- Takes names from before the horizon. Yields those that nothing accounts for, which are kept.
create function suspect_listed(_names text[], _listed_up_to text) returns json language plpgsql as $$
declare _unclaimed text[]; begin
  perform lock_collectors();
  _unclaimed := array(select name from unnest(_names) as name where not is_used(name));
  insert into suspects select name from unnest(_unclaimed) as name
    where (select true from abandoned where until >= name collate "C" and since <= name collate "C" limit 1)
    on conflict do nothing;
  if _listed_up_to = '' then
    delete from abandoned
      where ctid = any(array(select ctid from abandoned where until < name_at(cluster_ms() - 7 * 86400000) limit 5000));
  end if;
  update cluster set listed_up_to = _listed_up_to where listed_up_to <> _listed_up_to;
  return (
    select coalesce(json_agg(name), '[]') from unnest(_unclaimed) as name
    where (select true from suspects where object = name collate "C") is null
  );
end $$;

-- Clears the suspects that are in use, and yields the others. It is null if none is due.
create function judge_suspects(_count_max int) returns json language plpgsql as $$ declare _names text[]; begin
  perform lock_collectors();
  _names := array(select object from suspects where due_ms <= (select cluster_ms()) order by due_ms limit _count_max);
  if cardinality(_names) = 0 then return null; end if;
  delete from suspects where object = any(_names) and is_used(object);
  return (select coalesce(json_agg(object), '[]') from suspects where object = any(_names));
end $$;
`

export const SCHEMA_2: string = TABLES + TIME + LEASES + CATALOG + LOGS + COLLECTION
