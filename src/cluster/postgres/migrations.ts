/**
 * The database's schema. Step n leads from version n to n + 1, and never changes once it is released.
 *
 * Locks are taken in one order. A broker locks its own row of `members` to write to its logs. Whatever takes a log from
 * its leader first locks the row of `cluster` and then every row of `members`, so it falls between two commits.
 *
 * Every table needs a primary key or another replica identity, since the database may publish all of its tables.
 */
import { StorageError } from "../../services/StorageError.ts"
import { SCHEMA_1 } from "./schema1.ts"
import { SCHEMA_2 } from "./schema2.ts"

export const SCHEMA_NAME = "effect_broker"
export const NEWS_CHANNEL = "effect_broker"

export const MIGRATIONS: ReadonlyArray<string> = [SCHEMA_1, SCHEMA_2]

export const laterSchema = (version: number): StorageError =>
  new StorageError({
    reason: "Unusable",
    message: `The database has schema version ${version}, and this broker knows ${MIGRATIONS.length}: upgrade it`
  })

/** Any number will do, so long as every broker takes the same one. */
const MIGRATION_LOCK = 0x6566_6272

/**
 * Running brokers queue behind a wait for a lock, so it is short. They all write under `members`, and what else they have
 * begun ends within its timeout. Autovacuum gives way only after a second.
 */
const LOCK_ALL_TABLES = `
for _try in 1..3 loop
  begin
    set local lock_timeout = '1200ms';
    lock table members;
    set local lock_timeout = '6s';
    execute (select 'lock table ' || string_agg(quote_ident(tablename), ',') from pg_tables where schemaname = '${SCHEMA_NAME}');
    exit;
  exception when lock_not_available or deadlock_detected then
    if _try = 3 then
      raise 'Another session, such as pg_dump, holds a table that must be migrated: start this broker when it has ended';
    end if;
    perform pg_sleep(0.3);
  end;
end loop;
`

/** The statements that bring any earlier schema up to date, to be run as one transaction. A later one is left alone. */
export const migrationOf = (steps: ReadonlyArray<string>): ReadonlyArray<string> => [
  `select pg_advisory_xact_lock(${MIGRATION_LOCK})::text`,
  `do $step$ begin
    if not exists (select from pg_namespace where nspname = '${SCHEMA_NAME}') then create schema ${SCHEMA_NAME}; end if;
    if not exists (select from pg_tables where schemaname = '${SCHEMA_NAME}' and tablename = 'schema_version') then
      create table ${SCHEMA_NAME}.schema_version as select 0 as version;
    end if;
  end $step$`,
  ...steps.map((step, version) => `do $step$ begin
      if (select version from schema_version) = ${version} then
        ${version === 0 ? "" : LOCK_ALL_TABLES}
        ${step}
        alter table schema_version replica identity full;
        update schema_version set version = ${version + 1};
      end if;
    end $step$`)
]
