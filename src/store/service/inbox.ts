/** A service's inbox: a row for each effect that has committed there, whose primary key makes the effect happen once. */
import { AlreadyRecorded } from '../delivery/ledger.js';
import type { Database } from '../pg/database.js';
import { type Sql, sqlState, type Transaction } from '../pg/sql.js';

const PRUNED_ROWS = 5000;
const UNIQUE_VIOLATION = '23505';

/** How the effect under each key ended. Keys are idempotency keys. */
export type Earlier = Map<string, 'delivered' | 'skipped'>;

const KEYS = `string_to_array($2, ',')::uuid[]`;
const OF_KEYS = `group_name = $1 and key = any(${KEYS})`;
const INSERT = `insert into {ns}.inbox (group_name, key, recorded_ms) select $1, unnest(${KEYS}), $3`;
const HEX_KEY = `encode(uuid_send(key), 'hex')`;

export async function findKeys(sql: Sql, group: string, keys: readonly string[]): Promise<Earlier> {
  if (keys.length === 0) return new Map();
  const rows = await sql.rows<{ key: string; skipped: boolean }>(
    `select ${HEX_KEY} as key, skipped from {ns}.inbox where ${OF_KEYS}`,
    [group, keys.join()],
  );
  return new Map(rows.map(({ key, skipped }) => [key, skipped ? 'skipped' : 'delivered']));
}

/** `claimKeys` at half the cost, for keys that are expected to be new. If one is not, the transaction fails. */
export async function addKeys(
  tx: Transaction,
  group: string,
  keys: readonly string[],
  nowMs: number,
): Promise<Earlier> {
  try {
    await tx.run(INSERT, [group, keys.join(), Math.floor(nowMs)]);
    return new Map();
  } catch (error) {
    throw sqlState(error) === UNIQUE_VIOLATION ? new AlreadyRecorded() : error;
  }
}

/** Adds the keys, and returns those that were there. If an open transaction has added one, this waits for its end. */
export async function claimKeys(tx: Transaction, group: string, keys: readonly string[], nowMs: number) {
  const [{ added } = { added: null }] = await tx.rows<{ added: string[] | null }>(
    `with added as (${INSERT} on conflict do nothing returning key)
     select case when (select count(*) from added) < $4 then array(select ${HEX_KEY} from added) end as added`,
    [group, keys.join(), Math.floor(nowMs), keys.length],
  );
  if (added === null) return new Map() as Earlier;
  const fresh = new Set(added);
  const repeated = keys.filter((key) => !fresh.has(key));
  return findKeys(tx, group, repeated);
}

/** As `findKeys`, but only once every transaction that has claimed one of them has ended. */
export function settleKeys(db: Database, group: string, keys: readonly string[]): Promise<Earlier> {
  return db.transaction(async (tx) => {
    await tx.run('savepoint probe');
    const earlier = await claimKeys(tx, group, keys, 0);
    await tx.run('rollback to probe');
    return earlier;
  });
}

/** Puts right the keys that this transaction claimed before their handlers ran. */
export async function correctKeys(
  tx: Transaction,
  group: string,
  keys: { skipped: readonly string[]; unreached: readonly string[] },
): Promise<void> {
  const { skipped, unreached } = keys;
  if (skipped.length > 0)
    await tx.run(`update {ns}.inbox set skipped = true where ${OF_KEYS}`, [group, skipped.join()]);
  if (unreached.length > 0) await tx.run(`delete from {ns}.inbox where ${OF_KEYS}`, [group, unreached.join()]);
}

/** Deletes some of the keys and relayed cancels from before the cutoff, and returns whether there may be more. */
export async function pruneService(sql: Sql, cutoffMs: number, keptKeys: readonly string[]): Promise<boolean> {
  const some = (table: string, time: string, also: string) => `delete from {ns}.${table} where ctid = any(array(
    select ctid from {ns}.${table} where ${time} < $1 and ${also} order by ${time} limit ${PRUNED_ROWS}
    for update skip locked))`;
  const keys = await sql.run(some('inbox', 'recorded_ms', `key not in (select unnest(${KEYS}))`), [
    cutoffMs,
    keptKeys.join(),
  ]);
  const cancels = await sql.run(some('relayed_cancels', 'relayed_ms', 'true'), [cutoffMs]);
  return Math.max(keys, cancels) === PRUNED_ROWS;
}

/** When the latest effect before that time was made, or 0 if the inbox has none. */
export async function latestEffectBefore(sql: Sql, beforeMs: number): Promise<number> {
  const text = 'select recorded_ms as ms from {ns}.inbox where recorded_ms < $1 order by recorded_ms desc limit 1';
  return (await sql.rows<{ ms: number }>(text, [beforeMs]))[0]?.ms ?? 0;
}
