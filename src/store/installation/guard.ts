/**
 * The schema's guard, which keeps a process that is older than the schema from doing harm, whether it ran on through
 * `setup` or was frozen meanwhile. Each of Ripen's statements begins with a comment that names the version it was
 * written for. Postgres refuses an older one every write, and every reading of the clock, without which nothing is
 * released or attempted. So the process stalls, as in an outage. Its offsets and its place in a Kafka group are
 * guarded by the same version: see src/kafka/admin/stamp.ts and src/kafka/consume/membership.ts.
 *
 * What producers write is stored data, and stays open to them: commands, and a relay's report on its service.
 *
 * The check is declared immutable, so that Postgres runs it once as it plans a statement, and never for a row. Ripen
 * prepares no statements, so each is checked.
 */
import { OUTDATED } from '../pg/errors.js';
import { ownTables, schemaVersion } from './migrations.js';

/** The last version whose processes name none. Their statements are known by a quoted schema before a bare name. */
export const LAST_UNMARKED_VERSION = 15;

/** Lets a transaction's statements past the guard, though they name no version. */
export const MIGRATING = `set local ripen.migrating = on;`;

export function statementMark(version = schemaVersion()): string {
  return `/* ripen schema ${version} */ `;
}

/** Refuses processes older than `version` from now on, in the clock and in the tables that are guarded. It locks no table. */
export function admitFrom(version: number): string {
  return `create or replace function {ns}.check_caller() returns integer language plpgsql immutable parallel safe as $guard$
declare
  sent constant text := current_query();
begin
  if starts_with(sent, '${statementMark(version)}') then
    return 0;
  elsif sent ~ '{ns}[.][a-z]' and sent !~ '^(/[*][^/]*/ )?insert into {ns}[.](outbox_commands|services) '
    and coalesce(substring(sent from '^/[*] ripen schema ([0-9]+) ')::integer, ${LAST_UNMARKED_VERSION}) < ${version}
    and current_setting('ripen.migrating', true) is distinct from 'on' then
    raise using errcode = '${OUTDATED}',
      message = 'this process is older than schema {ns}, which is at version ${version}. Replace it with the new release of Ripen';
  end if;
  return 0;
end $guard$;

create or replace function {ns}.now_ms() returns bigint language sql stable parallel safe
  as $guard$ select floor(date_part('epoch', statement_timestamp()) * 1000)::bigint + {ns}.check_caller() $guard$;`;
}

/**
 * Waits for the transactions that were open before the guard rose, and takes at once every lock that a migration can need.
 * The outbox comes first: a producer takes it before it reads other tables, and must never be the one to lose a deadlock.
 */
export function awaitWriters(): string {
  const lock = (condition: string) =>
    forEachTable(condition, `format('lock table %s in access exclusive mode', oid::regclass)`);
  return [lock(`relname = 'outbox_commands'`), lock(`relname <> 'outbox_commands'`)].join('\n');
}

/** Guards the tables that are new. The trigger's condition does the refusing, so its function is never called. */
export function guardTables(): string {
  const events = `case relname when 'outbox_commands' then 'update or delete' else 'insert or update or delete' end`;
  const trigger = `create trigger schema_guard before %s on %s when ({ns}.check_caller() <> 0) execute function {ns}.guard_table()`;
  return [
    `create or replace function {ns}.guard_table() returns trigger language plpgsql as 'begin return null; end';`,
    forEachTable(
      `not exists (select from pg_trigger where tgrelid = t.oid and tgname = 'schema_guard')`,
      `format('${trigger}', ${events}, oid::regclass)`,
    ),
  ].join('\n');
}

function forEachTable(condition: string, statement: string): string {
  return `do $guard$
declare
  statement text;
begin
  for statement in select ${statement}
    from (${ownTables()}) t where ${condition} order by oid
  loop
    execute statement;
  end loop;
end $guard$;`;
}
