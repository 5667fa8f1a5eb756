/** The first schema, as it was released. schema2.ts replaces many of its functions. */

const TABLES = `
create table cluster (
  is_only_row boolean primary key default true check (is_only_row),
  cluster_id text not null,
  -- Names this cluster's folder in the object store. Unlike cluster_id, nobody can choose it.
  folder uuid not null default gen_random_uuid(),
  has_objects boolean not null default false,
  -- No object whose name sorts before this may be committed any more.
  horizon text collate "C" not null default '',
  listed_up_to text not null default '',
  catalog_version bigint not null default 0,
  -- Removals up to this version are no longer in the catalog table.
  forgotten_version bigint not null default 0,
  layout_version bigint not null default 0
);

-- The latest change of each topic and resource.
create table catalog (
  key text primary key,
  version bigint not null,
  ordinal int not null,
  is_removal boolean not null,
  change text not null
);
create index on catalog (version);
create table catalog_commits (version bigint primary key, token uuid not null);

create table members (
  node_id int primary key,
  process uuid not null,
  session bigint not null generated always as identity,
  listeners json not null,
  expires_at timestamptz not null
);

create table logs (
  id bigint primary key generated always as identity,
  topic_id text not null,
  index int not null,
  node_id int,
  session bigint,
  epoch int not null default -1,
  assigned_in bigint not null,
  -- Who may write, and the number of that writer's last commit.
  opening uuid,
  turn bigint not null default 0,
  end_offset bigint not null default 0,
  bounds json,
  unique (topic_id, index)
) with (fillfactor = 50);
create index on logs (assigned_in);

-- One without a log is a draft or has been dropped, and is swept at discard_at.
create table segments (
  id uuid primary key,
  log_id bigint,
  summary json,
  discard_at timestamptz
) with (fillfactor = 50);
create index on segments (log_id);
create index on segments (discard_at) where discard_at is not null;

-- A run of whole batches, either here or in an object.
create table extents (
  segment_id uuid not null,
  end_offset bigint not null,
  max_timestamp float8 not null,
  size_bytes int not null,
  object text collate "C",
  position int not null,
  bytes bytea,
  primary key (segment_id, end_offset)
);
alter table extents alter bytes set storage external;
create index on extents (object) where object is not null;

create table snapshots (
  log_id bigint primary key references logs on delete cascade,
  end_offset bigint not null,
  bytes bytea not null
);

-- Objects that may have no extents left.
create table suspects (object text collate "C" primary key);
`

const LEASES = `
-- A server that answers before its own sync would have us acknowledge what a crash can lose.
create function be_durable() returns void language sql as $$
  select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'
$$;

create function lock_everyone() returns void language plpgsql as $$ begin
  perform be_durable();
  perform from cluster for update;
  perform from members order by node_id for update;
end $$;

create function next_layout() returns bigint language sql as $$
  select pg_notify('effect_broker', '');
  update cluster set layout_version = layout_version + 1 returning layout_version
$$;

create function holds_lease(_session bigint) returns boolean language plpgsql as $$ begin
  perform be_durable();
  perform from members where session = _session for update;
  return exists (select from members where session = _session and expires_at > clock_timestamp());
end $$;

create function claim_lease(_node int, _process uuid, _listeners json, _lease_ms int) returns json
language plpgsql as $$ declare _session bigint; _until timestamptz; begin
  perform lock_everyone();
  select expires_at into _until from members
    where node_id = _node and process <> _process and expires_at > clock_timestamp();
  if found then
    return json_build_object('_tag', 'Taken', 'forMs', extract(epoch from _until - clock_timestamp()) * 1000);
  end if;
  delete from members where node_id = _node or expires_at <= clock_timestamp();
  insert into members (node_id, process, listeners, expires_at)
    values (_node, _process, _listeners, clock_timestamp() + _lease_ms * interval '1 ms')
    returning session into _session;
  perform next_layout();
  return json_build_object('_tag', 'Granted', 'session', _session);
end $$;

create function renew_lease(_session bigint, _lease_ms int) returns boolean language plpgsql as $$ begin
  if exists (select from members where expires_at <= clock_timestamp()) then
    perform lock_everyone();
    delete from members where expires_at <= clock_timestamp();
    if found then perform next_layout(); end if;
  end if;
  if not holds_lease(_session) then return false; end if;
  update members set expires_at = clock_timestamp() + _lease_ms * interval '1 ms' where session = _session;
  return true;
end $$;

create function end_lease(_process uuid) returns void language plpgsql as $$ begin
  perform lock_everyone();
  delete from members where process = _process;
  perform next_layout();
end $$;

create function assign_leaders(_decided_on bigint, _moves json) returns void language plpgsql as $$
declare _version bigint; begin
  perform lock_everyone();
  if (select layout_version from cluster) <> _decided_on then return; end if;
  _version := next_layout();
  update logs set node_id = m.node_id, session = m.session, epoch = epoch + 1, assigned_in = _version, opening = null
    from json_to_recordset(_moves) as move(id bigint, "nodeId" int) join members m on m.node_id = move."nodeId"
    where logs.id = move.id;
end $$;
`

const CATALOG = `
-- True if this token's changes are stored, by this call or an earlier one.
create function commit_catalog(_decided_on bigint, _token uuid, _entries json, _topics json, _remembered int)
returns boolean language plpgsql as $$ declare _version bigint := _decided_on + 1; _layout bigint; begin
  perform be_durable();
  perform from cluster for update;
  if (select catalog_version from cluster) <> _decided_on then
    return exists (select from catalog_commits where version = _version and token = _token);
  end if;
  update cluster set catalog_version = _version, forgotten_version = greatest(forgotten_version, _version - _remembered);
  insert into catalog_commits values (_version, _token);
  insert into catalog select key, _version, ordinal, "isRemoval", change
    from json_to_recordset(_entries) as e(key text, ordinal int, "isRemoval" boolean, change text)
    on conflict (key) do update
    set version = _version, ordinal = excluded.ordinal, is_removal = excluded.is_removal, change = excluded.change;
  delete from catalog_commits where version <= _version - _remembered;
  delete from catalog where version = _version - _remembered and is_removal;
  perform pg_notify('effect_broker', '');
  if json_array_length(_topics) = 0 then return true; end if;

  perform lock_everyone();
  _layout := next_layout();
  insert into logs (topic_id, index, assigned_in)
    select t.id, generate_series((select count(*)::int from logs where topic_id = t.id), t.count - 1), _layout
    from json_to_recordset(_topics) as t(id text, count int);
  with deleted as (
    delete from logs using json_to_recordset(_topics) as t(id text, count int)
    where topic_id = t.id and t.count = 0 returning logs.id
  ) update segments set log_id = null, discard_at = clock_timestamp() from deleted where log_id = deleted.id;
  return true;
end $$;
`

const LOGS = `
-- Shuts out every commit of an earlier opening, so that what is read next is final.
create function fence_logs(_session bigint, _opening uuid, _ids bigint[]) returns void language plpgsql as $$ begin
  if holds_lease(_session) then
    update logs set opening = _opening, turn = 0 where id = any(_ids) and session = _session;
  end if;
end $$;

create function add_extents(_extents json, _logs bigint[], _object text, _batches bytea) returns void
language plpgsql as $$ begin
  insert into extents
    select segment, "endOffset", "maxTimestamp", "sizeBytes", case when "isInObject" then _object end, position,
      case when not "isInObject" then substring(_batches from position + 1 for "sizeBytes") end
    from json_to_recordset(_extents) as e(
      log bigint, segment uuid, "endOffset" bigint, "maxTimestamp" float8, "sizeBytes" int, "isInObject" boolean,
      position int
    )
    where log in (select unnest(_logs));
end $$;

create function may_write(_session bigint, _object text) returns boolean language plpgsql as $$ begin
  if not holds_lease(_session) then return false; end if;
  return _object is null or _object >= (select horizon from cluster);
end $$;

-- Yields the logs that it refused. Running it again changes nothing, which is how an unknown outcome is resolved.
create function commit_logs(
  _session bigint, _turn bigint, _logs json, _segments json, _drops json, _extents json, _snapshots json,
  _object text, _batches bytea, _snapshot_bytes bytea
) returns json language plpgsql as $$ declare _taken bigint[]; begin
  if not may_write(_session, _object) then
    return (select json_agg(id) from json_to_recordset(_logs) as l(id bigint));
  end if;
  perform from segments where id in (select draft from json_to_recordset(_logs) as l(draft uuid)) for update;
  with taken as (
    update logs set turn = _turn, end_offset = coalesce(l."endOffset", end_offset), bounds = coalesce(l.bounds, logs.bounds)
    from json_to_recordset(_logs)
      as l(id bigint, opening uuid, "baseOffset" bigint, "endOffset" bigint, bounds json, draft uuid)
    where logs.id = l.id and session = _session and logs.opening = l.opening and turn < _turn
      and end_offset = coalesce(l."baseOffset", end_offset)
      and (l.draft is null or (select discard_at from segments where id = l.draft) > clock_timestamp())
    returning logs.id
  ) select array_agg(id) into _taken from taken;

  perform add_extents(_extents, _taken, _object, _batches);
  insert into segments (id, log_id, summary)
    select id, log, summary from json_to_recordset(_segments) as s(log bigint, id uuid, summary json)
    where log in (select unnest(_taken))
    on conflict (id) do update set log_id = excluded.log_id, summary = excluded.summary, discard_at = null;
  update segments set log_id = null, discard_at = clock_timestamp()
    from json_to_recordset(_drops) as d(log bigint, id uuid)
    where segments.id = d.id and log in (select unnest(_taken));
  insert into snapshots
    select log, "endOffset", substring(_snapshot_bytes from position + 1 for "sizeBytes")
    from json_to_recordset(_snapshots) as s(log bigint, "endOffset" bigint, position int, "sizeBytes" int)
    where log in (select unnest(_taken))
    on conflict (log_id) do update set end_offset = excluded.end_offset, bytes = excluded.bytes;

  return (
    select coalesce(json_agg(l.id), '[]') from json_to_recordset(_logs) as l(id bigint, opening uuid)
    where (select opening = l.opening and turn = _turn from logs where id = l.id) is not true
  );
end $$;

-- Adds to a segment that no log has yet. It is false if the draft was left so long that it may have been swept.
create function extend_draft(
  _session bigint, _log bigint, _draft uuid, _is_new boolean, _extents json, _object text, _batches bytea
) returns boolean language plpgsql as $$ begin
  if not may_write(_session, _object) then return false; end if;
  if _is_new then insert into segments (id, discard_at) values (_draft, 'infinity'); end if;
  update segments set discard_at = clock_timestamp() + interval '1 hour'
    where id = _draft and discard_at > clock_timestamp();
  if not found then return false; end if;
  perform add_extents(_extents, array[_log], _object, _batches);
  return true;
end $$;
`

const COLLECTION = `
-- Deletes some of what has been discarded for longer than the grace, and is true if there may be more.
create function sweep(_grace_ms int, _rows_max int, _bytes_max int) returns boolean language plpgsql as $$
declare _segments uuid[]; begin
  with due as (
    update segments set discard_at = '-infinity' where id in (
      select id from segments where discard_at < now() - _grace_ms * interval '1 ms'
      order by discard_at limit _rows_max for update skip locked
    ) returning id
  ) select array_agg(id) into _segments from due;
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
  delete from segments where id = any(_segments) and not exists (select from extents where segment_id = segments.id);
  return _segments is not null;
end $$;

create function advance_horizon(_horizon text) returns void language plpgsql as $$ begin
  perform lock_everyone();
  update cluster set horizon = greatest(horizon, _horizon);
end $$;
`

export const SCHEMA_1: string = TABLES + LEASES + CATALOG + LOGS + COLLECTION
