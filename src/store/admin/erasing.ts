/** Finds and removes the rows that hold an erased reminder's payload, headers or error texts. */
import type { ErasureTarget } from '../../core/flow/erasure.js';
import { LAST_POSITION } from '../../core/flow/position.js';
import { endingPending } from '../delivery/pending.js';
import { noteCleared } from '../flow/erasures.js';
import type { Sql, Transaction } from '../pg/sql.js';

interface Holder {
  /** A column that names a row, and its type. A `ctid` serves where rows are not updated. */
  key: [column: string, type: string];
  /** What the rows say of their reminder: its id, tags and position as columns, or else an encoded `body`. */
  holds: 'columns' | 'reminder' | 'delivery' | 'letter';
  columns: string;
  /** Which rows may be the target's, whose name is `$1`. */
  mayBe(scope: ErasureTarget['scope']): string;
}

const ADDRESS: Holder['key'] = ['ctid', 'tid'];
// Avro keeps an id or a tag as plain UTF-8.
const mentions = (bytes: string) => `position(convert_to($1, 'UTF8') in ${bytes}) > 0`;
const byColumns = {
  holds: 'columns',
  columns: `id, coalesce(tags, '{}') as tags, position`,
  mayBe: (scope) => (scope === 'id' ? 'id = $1' : `tags <> '{}' and tags @> array[$1]`),
} satisfies Partial<Holder>;
const byBody = {
  columns: 'body',
  mayBe: (scope) => (scope === 'id' ? 'id = $1' : mentions('body')),
} satisfies Partial<Holder>;

/**
 * Every table that keeps content for longer than it takes to apply a command. Each comes before those to which its rows
 * can move, so one that moves meanwhile is seen twice rather than never. The way from `pending` back to `dead_letters` is
 * shut to what is erased.
 */
const HOLDERS = {
  dead_letters: {
    key: ['dead_no', 'bigint'],
    holds: 'letter',
    columns: 'id',
    mayBe: () => `id = $1 or ${mentions('value')} or ${mentions('key')} or exists (
      select from jsonb_array_elements(headers) header where ${mentions(`decode(header ->> 1, 'base64')`)})`,
  },
  discarded: { ...byColumns, key: ['dead_no', 'bigint'], columns: 'id, tags' },
  // A row with no id holds a bundle of deliveries.
  deferred: { key: ['deferred_no', 'bigint'], holds: 'delivery', columns: 'id, body', mayBe: () => mentions('body') },
  pending: { ...byBody, key: ['pending_no', 'bigint'], holds: 'delivery' },
  series_commands: { ...byBody, key: ADDRESS, holds: 'reminder' },
  series: { ...byColumns, key: ['id', 'text'] },
  parked: { ...byColumns, key: ADDRESS },
  outbox: { ...byBody, key: ADDRESS, holds: 'reminder' },
  ordered: { ...byBody, key: ADDRESS, holds: 'reminder' },
  catalog: {
    ...byColumns,
    key: ADDRESS,
    mayBe: (scope) => `${byColumns.mayBe(scope)} and kind is not null and details -> 'erased' is null`,
  },
} satisfies Record<string, Holder>;

export type Table = keyof typeof HOLDERS;
export const TABLES = Object.keys(HOLDERS) as Table[];
export const holds = (table: Table): Holder['holds'] => HOLDERS[table].holds;

/** Has the `columns` of its table. */
export interface HolderRow {
  key: string;
  id: string;
  tags: string[];
  position?: Buffer;
  body: Buffer;
}

function among(table: Table): string {
  const [column, type] = HOLDERS[table].key;
  return `${column} = any($1::${type}[])`;
}

/** The keys of the rows that may be the target's. */
export async function findSuspects(sql: Sql, table: Table, { scope, name }: ErasureTarget): Promise<string[]> {
  const { key, mayBe } = HOLDERS[table];
  const rows = await sql.rows<{ key: string }>(
    `select ${key[0]}::text as key from {ns}.${table} where ${mayBe(scope)}`,
    [name],
  );
  return rows.map((row) => row.key);
}

export function readSuspects(tx: Transaction, table: Table, keys: readonly string[], lock: boolean) {
  const { key, columns } = HOLDERS[table];
  const text = `select ${key[0]}::text as key, ${columns} from {ns}.${table} where ${among(table)}`;
  return tx.rows<HolderRow>(lock ? `${text} for update` : text, [keys]);
}

/** The catalog keeps its row, less the content. A pending delivery ends as cancelled, and whoever has it loses its lease. */
export async function removeContent(tx: Transaction, table: Table, keys: readonly string[]): Promise<void> {
  const remove = `delete from {ns}.${table} where ${among(table)}`;
  const special: Partial<Record<Table, string>> = {
    catalog: `update {ns}.catalog set payload = null,
      details = coalesce(details - 'headers' - 'targetKey', '{}') || '{"erased": true}' where ${among(table)}`,
    pending: `with ${endingPending(among(table), `'cancelled'`)} select`,
  };
  await tx.run(special[table] ?? remove, [keys]);
}

type Part = { reminders: number; body: Buffer };

/** Leaves `kept` in a bundle's place, and puts `erased` in a bundle with no key, since a key comes from the payload. */
export async function splitBundle(tx: Transaction, key: string, { kept, erased }: Record<'kept' | 'erased', Part>) {
  await tx.run(
    `insert into {ns}.deferred (released_ms, since_ms, replay_no, rerun, group_no, lane, kind, key, reminders, body)
     select released_ms, since_ms, replay_no, rerun, group_no, lane, kind, '', $2, $3 from {ns}.deferred where deferred_no = $1`,
    [key, erased.reminders, erased.body],
  );
  if (kept.reminders === 0) return removeContent(tx, 'deferred', [key]);
  await tx.run('update {ns}.deferred set reminders = $2, body = $3 where deferred_no = $1', [
    key,
    kept.reminders,
    kept.body,
  ]);
}

/** A short payload could be guessed from the digest that the ledger keeps of it. */
export async function removeDigests(sql: Sql, ids: readonly string[]): Promise<void> {
  await sql.run('update {ns}.ledger set digest = null where id = any($1::text[]) and digest is not null', [ids]);
}

/** Runs an erasure's writes on no rows, so that a role which may not make them is refused before anything is sent. */
export async function rehearseErasing(tx: Transaction): Promise<void> {
  await noteCleared(tx, { scope: 'id', name: '', through: LAST_POSITION });
  await removeDigests(tx, []);
  for (const table of TABLES) {
    await readSuspects(tx, table, [], true);
    await removeContent(tx, table, []);
  }
}
