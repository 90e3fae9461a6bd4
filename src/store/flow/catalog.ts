/** The catalog: a copy of the commands in Postgres, which `show` and `list` search. */

import { withoutContent } from '../../core/flow/erasure.js';
import { keepsFirst } from '../../core/flow/keep-first.js';
import type { IdMark } from '../../core/flow/marks.js';
import { positionMs } from '../../core/flow/position.js';
import { dueAtOf, type Placed } from '../../core/flow/reminder.js';
import type { Command, Lane, Reminder, Verb } from '../../core/model.js';
import {
  bigints,
  booleans,
  byteas,
  loadHeaders,
  type StoredHeaders,
  storeHeaders,
  textLists,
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

/**
 * Logs the commands that name an id. A cancel or a series has no due time. A resend counts once.
 *
 * It also notes in `reused_ids` each id that is scheduled a second time, unless both uses are series, which are judged
 * when they are declared. That costs one probe of the index page that the insert needs anyway.
 */
export async function addToCatalog(tx: Transaction, placed: readonly Placed[]): Promise<void> {
  const named = placed
    .filter(({ command }) => LOGGED.includes(command.verb) && !command.moves)
    .map((item) => ({ item, id: item.command.id, tags: item.command.tags, position: item.position }))
    // In one order, so that two who log the same commands cannot deadlock.
    .sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id));
  if (named.length === 0) return;
  const erased = await erasedAmong(tx, named);
  const logged = named.map((each): Placed & { isErased?: true } =>
    erased.has(each) ? { ...each.item, command: withoutContent(each.item.command), isErased: true } : each.item,
  );
  // The statement does not see its own rows.
  const seen = new Set<string>();
  const isRepeated = ({ command: { id } }: Placed) => seen.has(id) || !seen.add(id);
  await tx.run(
    `with added as (
       insert into {ns}.catalog (due_ms, id, command_id, position, kind, tags, payload, details)
       select due_ms, id, command_id, position, kind, nullif(tags, '{}')::text[], payload, details::jsonb
       from unnest($1::bigint[], $2::text[], $3::bytea[], $4::bytea[], $5::text[], $6::text[], $7::bytea[], $8::text[])
         c(due_ms, id, command_id, position, kind, tags, payload, details)
       on conflict do nothing
     )
     insert into {ns}.reused_ids as r (id, check_ms) select id, max({ns}.position_ms(position))
     from unnest($1::bigint[], $2::text[], $3::bytea[], $4::bytea[], $9::boolean[], $10::boolean[])
       c(due_ms, id, command_id, position, may_conflict, is_repeated)
     where may_conflict and (is_repeated or exists (
       select from {ns}.catalog o where o.id = c.id and o.command_id <> c.command_id
         and o.kind is not null and coalesce(o.due_ms, c.due_ms) is not null offset 0))
     group by id order by id
     on conflict (id) do update set check_ms = least(r.check_ms, excluded.check_ms), in_conflict = false`,
    [
      bigints(logged, (p) => (p.command.verb === 'cancel' || p.command.repeat !== null ? null : dueAtOf(p))),
      texts(logged, (p) => p.command.id),
      byteas(logged, (p) => p.command.commandId),
      byteas(logged, (p) => p.position),
      texts(logged, (p) => (p.command.verb === 'cancel' ? null : p.command.kind)),
      textLists(logged, (p) => p.command.tags),
      byteas(logged, (p) => p.command.payload),
      texts(logged, (p) => detailsOf(p.command, p.isErased ?? false)),
      booleans(logged, (p) => p.command.verb === 'schedule' && !keepsFirst(p.command)),
      booleans(logged, isRepeated),
    ],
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
