/** The catalog: a copy of the commands in Postgres, which `show` and `list` search. */

import { withoutContent } from '../../core/flow/erasure.js';
import { keepsFirst } from '../../core/flow/keep-first.js';
import type { IdMark } from '../../core/flow/marks.js';
import { positionMs } from '../../core/flow/position.js';
import { dueAtOf, type Placed } from '../../core/flow/reminder.js';
import type { Command, Lane, Reminder, Verb } from '../../core/model.js';
import {
  byteas,
  type Columns,
  listLiteral,
  loadHeaders,
  type StoredHeaders,
  selectRows,
  storeHeaders,
  texts,
} from '../pg/arrays.js';
import type { Sql, Transaction } from '../pg/sql.js';
import { erasedAmong } from './erasures.js';

/** The catalog's `details` column. Each field is absent when it has its default. */
export interface CatalogDetails {
  replaces?: true;
  headers?: StoredHeaders;
  lane?: Lane;
  expiresAfterMs?: number;
  target?: string;
  /** In base64. */
  targetKey?: string;
  rule?: string;
  /** Its payload, headers and target key have been removed. */
  erased?: true;
}

function detailsOf(command: Command, isErased: boolean): string | null {
  const details: CatalogDetails = isErased ? { erased: true } : {};
  if (command.verb === 'replace') details.replaces = true;
  if (command.headers.length > 0) details.headers = storeHeaders(command.headers);
  if (command.lane !== 'ordinary') details.lane = command.lane;
  if (command.expiresAfterMs !== null) details.expiresAfterMs = command.expiresAfterMs;
  if (command.target !== null) details.target = command.target;
  if (command.targetKey !== null) details.targetKey = command.targetKey.toString('base64');
  if (command.repeat !== null) details.rule = command.repeat;
  return Object.keys(details).length > 0 ? JSON.stringify(details) : null;
}

const LOGGED: readonly Verb[] = ['schedule', 'replace', 'cancel'];

type Logged = Placed & { isErased?: true };

const dueOf = (p: Placed) => (p.command.verb === 'cancel' || p.command.repeat !== null ? null : dueAtOf(p));

const KEY: Columns<Placed> = {
  id: ['text', (p) => p.command.id],
  command_id: ['bytea', (p) => p.command.commandId],
  position: ['bytea', (p) => p.position],
  due_ms: ['bigint', dueOf],
};

const COLUMNS: Columns<Logged> = {
  ...KEY,
  kind: ['text', (p) => (p.command.verb === 'cancel' ? null : p.command.kind)],
  payload: ['bytea', (p) => p.command.payload],
  tags: ['text', (p) => (p.command.tags.length > 0 ? listLiteral(p.command.tags) : null)],
  details: ['text', (p) => detailsOf(p.command, p.isErased ?? false)],
};

/**
 * Logs the commands that name an id. A cancel or a series has no due time. A resend counts once.
 *
 * Most commands have a new id, and a plain insert logs those for about half the cost of `on conflict`. If two readers
 * of one partition overlap, the later one's insert fails, and its next try finds the ids known.
 */
export async function addToCatalog(tx: Transaction, placed: readonly Placed[]): Promise<void> {
  const named = placed
    .filter(({ command }) => LOGGED.includes(command.verb) && !command.moves)
    .map((item) => ({ item, id: item.command.id, tags: item.command.tags, position: item.position }))
    // In one order, so that two who log the same commands cannot deadlock.
    .sort((a, b) => (a.id < b.id ? -1 : Number(a.id !== b.id)));
  if (named.length === 0) return;
  const erased = await erasedAmong(tx, named);
  const known = await knownAmong(tx, named);
  const [fresh, doubtful, reused]: [Logged[], Logged[], Logged[]] = [[], [], []];
  for (const [index, each] of named.entries()) {
    const { item } = each;
    const logged: Logged = erased.has(each) ? { ...item, command: withoutContent(item.command), isErased: true } : item;
    const isUsed = known.has(each.id) || named[index - 1]?.id === each.id;
    // The router logs one with `keepFirst` too, and a caller's command id can come by two ways at once.
    const isFirstKept = keepsFirst(item.command);
    (isUsed || isFirstKept || item.command.resendKey !== null ? doubtful : fresh).push(logged);
    if (isUsed && item.command.verb === 'schedule' && !isFirstKept) reused.push(item);
  }
  await insertRows(tx, fresh);
  await insertRows(tx, doubtful, 'on conflict do nothing');
  await noteReused(tx, reused);
}

async function knownAmong(sql: Sql, named: readonly { id: string }[]): Promise<Set<string>> {
  const rows = await sql.rows<{ id: string }>(
    `select id from (select unnest($1::text[]) as id) u where exists (select from {ns}.catalog where id = u.id offset 0)`,
    [texts(named, ({ id }) => id)],
  );
  return new Set(rows.map(({ id }) => id));
}

async function insertRows(sql: Sql, rows: readonly Logged[], onConflict = ''): Promise<void> {
  if (rows.length === 0) return;
  const values: unknown[] = [];
  await sql.run(
    `insert into {ns}.catalog (${Object.keys(COLUMNS)})
     select ${Object.keys(KEY)}, kind, payload, tags::text[], details::jsonb from ${selectRows(rows, COLUMNS, values)} c ${onConflict}`,
    values,
  );
}

/** Notes in `reused_ids` each id that has another use, unless both are series, which are judged when they are declared. */
async function noteReused(sql: Sql, schedules: readonly Placed[]): Promise<void> {
  if (schedules.length === 0) return;
  const values: unknown[] = [];
  await sql.run(
    `insert into {ns}.reused_ids as r (id, check_ms) select id, max({ns}.position_ms(position))
     from ${selectRows(schedules, KEY, values)} c
     where exists (select from {ns}.catalog o where o.id = c.id and o.command_id <> c.command_id
       and o.kind is not null and coalesce(o.due_ms, c.due_ms) is not null offset 0)
     group by id order by id
     on conflict (id) do update set check_ms = least(r.check_ms, excluded.check_ms), in_conflict = false`,
    values,
  );
}

export interface CatalogRow {
  id: string;
  commandId: Buffer;
  position: Buffer;
  verb: 'schedule' | 'replace' | 'cancel';
  kind: string | null;
  dueAt: number | null;
  tags: string[];
  /** Null if it has no payload. */
  payloadBytes: number | null;
  details: CatalogDetails | null;
}

const READ = 'id, command_id, position, kind, due_ms, tags, details, octet_length(payload) as payload_bytes';

/** A `CatalogRow`, from a row of the table that also has `payload_bytes`. */
export const CATALOG_COLUMNS = `id, command_id as "commandId", position, kind, due_ms as "dueAt", coalesce(tags, '{}') as tags,
  case when kind is null then 'cancel' when details ? 'replaces' then 'replace' else 'schedule' end as verb,
  payload_bytes as "payloadBytes", details`;

/**
 * The latest `$2` commands of each of the ids `$1`. An id that was scheduled very often has its live reminder among the
 * oldest, so this adds the one that is due first since its last mark.
 */
export const LATEST_COMMANDS = `
  select ${CATALOG_COLUMNS}
  from unnest($1::text[]) u(wanted), lateral (
    (select ${READ} from {ns}.catalog where id = u.wanted order by position desc limit $2)
    union
    (select ${READ} from {ns}.catalog where id = u.wanted and kind is not null
       and position >= coalesce((select position from {ns}.marks where id = u.wanted order by position desc limit 1), '')
     order by due_ms + 0, position limit 1)
  ) c`;

export function readCatalog(sql: Sql, ids: readonly string[], commandsPerId: number): Promise<CatalogRow[]> {
  return sql.rows(LATEST_COMMANDS, [texts(ids, String), commandsPerId]);
}

/** Less its payload. For a series, its pattern. */
export function loggedReminder({ id, commandId, position, verb, kind, dueAt, tags, details }: CatalogRow): Reminder {
  return {
    id,
    commandId,
    position,
    tags,
    kind: kind ?? '',
    payload: null,
    headers: loadHeaders(details?.headers ?? []),
    expiresAfterMs: details?.expiresAfterMs ?? null,
    lane: details?.lane ?? 'ordinary',
    target: details?.target ?? null,
    targetKey: details?.targetKey === undefined ? null : Buffer.from(details.targetKey, 'base64'),
    dueAt: dueAt ?? positionMs(position),
    replaces: verb === 'replace',
    occurrence: 0,
    nextDueAt: null,
    missed: null,
  };
}

/** The catalog may be ahead of the router. A replace by a series is left out, since it may turn out to change nothing. */
export function loggedMarks({ id, commandId, position, verb, dueAt }: CatalogRow): IdMark[] {
  if (verb === 'cancel') return [{ id, commandId, position, replaces: false, dueAt: null }];
  return verb === 'replace' && dueAt !== null ? [{ id, commandId, position, replaces: true, dueAt }] : [];
}

/** The payloads of logged commands, in the order asked. Apart, because an id's history may hold many large ones. */
export async function readPayloads(sql: Sql, commands: readonly { id: string; commandId: Buffer }[]) {
  if (commands.length === 0) return [];
  const rows = await sql.rows<{ payload: Buffer | null }>(
    `select (select payload from {ns}.catalog where id = u.wanted and command_id = u.command) as payload
     from unnest($1::text[], $2::bytea[]) with ordinality u(wanted, command, place) order by place`,
    [texts(commands, (c) => c.id), byteas(commands, (c) => c.commandId)],
  );
  return rows.map((row) => row.payload);
}
