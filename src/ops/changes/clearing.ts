/**
 * Goes through the tables for an erasure that the router has stored, and removes what it covers. It first waits for the
 * writers that had asked what is erased before its row was there. It is safe to repeat, and to run twice at once.
 */

import { covers, type Erasable, type Erasure, withoutContent } from '../../core/flow/erasure.js';
import { chunks } from '../../core/lists.js';
import type { Delivery } from '../../core/model.js';
import { alignWait } from '../../core/shared-wakeups.js';
import type { Running, Runtime } from '../../runtime/context.js';
import { keepRunning } from '../../runtime/loops.js';
import * as store from '../../store/admin/erasing.js';
import { nextUncleared, noteCleared, openWriters } from '../../store/flow/erasures.js';
import type { Transaction } from '../../store/pg/sql.js';
import { Unreadable } from '../../wire/types.js';
import { type Owner, readOwners } from '../dead-letters/content.js';
import { waitFor } from './catching-up.js';

const FIRST_POSITION: Buffer = Buffer.alloc(16);
// A body may take a megabyte.
const ROWS_AT_ONCE = { columns: 2000, bodies: 50 };
// A search by tag reads whole tables, and locks nothing meanwhile.
const SEARCH_TIMEOUT_MS = 10 * 60_000;
// For this long an erasure is left to its sender, who wants to report what it finds.
const SENDERS_TURN_MS = 30_000;
const POLL_MS = 4000;

/** What a pass through the tables has found. */
export interface Findings {
  ids: Set<string>;
  rows: Record<string, number>;
  unreadable: number[];
}

/** Clears the erasures whose senders have not. */
export function finishErasures(rt: Running): Promise<void> {
  return keepRunning(rt, 'finish an erasure', async () => {
    const erasure = await nextUncleared(rt.db, SENDERS_TURN_MS);
    if (erasure) await clearErased(rt, erasure, 'The erasure waits for it.');
    else await rt.clock.sleep(alignWait(rt.clock, POLL_MS), rt.signal);
  });
}

/** Call it once the full watermark has passed the erasure. */
export async function clearErased(rt: Runtime, erasure: Erasure, wayOut: string): Promise<Findings> {
  const { db } = rt;
  const earlier = new Set(await openWriters(db));
  const haveEnded = async () => !(await openWriters(db)).some((writer) => earlier.has(writer));
  await waitFor(rt, haveEnded, `a handler's transaction that began earlier is still open. ${wayOut}`);
  const findings = await goThrough(rt, erasure, true);
  if (erasure.scope === 'id') await store.removeDigests(db, [erasure.name]);
  await noteCleared(db, erasure);
  return findings;
}

export function findErasable(rt: Runtime, erasure: Erasure): Promise<Findings> {
  return goThrough(rt, erasure, false);
}

async function goThrough(rt: Runtime, erasure: Erasure, executed: boolean): Promise<Findings> {
  const findings: Findings = { ids: new Set(), rows: {}, unreadable: [] };
  for (const table of store.TABLES) {
    const keys = await rt.db.transaction((tx) => store.findSuspects(tx, table, erasure), {
      timeoutMs: SEARCH_TIMEOUT_MS,
    });
    const count = store.holds(table) === 'columns' ? ROWS_AT_ONCE.columns : ROWS_AT_ONCE.bodies;
    for (const some of chunks(keys, { count, bytes: Infinity }, () => 0)) {
      await rt.db.transaction(async (tx) => {
        const ids = new Set<string>();
        await clear(rt, tx, { table, keys: some, erasure, executed }, { ...findings, ids });
        // With the rows that lead to them, since the ledger has no tags.
        if (executed) await store.removeDigests(tx, [...ids]);
        for (const id of ids) findings.ids.add(id);
      });
    }
  }
  return findings;
}

interface Step {
  table: store.Table;
  keys: string[];
  erasure: Erasure;
  executed: boolean;
}

/** Notes, and unless it is a preview removes, what the erasure covers in some rows of a table. */
async function clear(rt: Runtime, tx: Transaction, { table, keys, erasure, executed }: Step, findings: Findings) {
  const found = await store.readSuspects(tx, table, keys, executed);
  const note = (erased: readonly Erasable[]) => {
    for (const { id } of erased) findings.ids.add(id);
    if (erased.length > 0) findings.rows[table] = (findings.rows[table] ?? 0) + 1;
    return erased.length > 0;
  };
  const isBundle = (row: store.HolderRow) => table === 'deferred' && row.id === null;
  for (const row of found.filter(isBundle)) note(await clearBundle(rt, tx, row, erasure, executed));
  const rows = found.filter((row) => !isBundle(row));
  const covered: string[] = [];
  for (const [index, owner] of (await ownersOf(rt, tx, table, rows)).entries()) {
    const { key } = rows[index] as store.HolderRow;
    // A row that keeps no position is taken to be older than the erasure.
    const reminder = owner && { id: owner.id, tags: owner.tags, position: owner.position ?? FIRST_POSITION };
    if (reminder && covers(erasure, reminder) && note([reminder])) covered.push(key);
    else if (owner?.isGuess) findings.unreadable.push(Number(key));
  }
  if (executed && covered.length > 0) await store.removeContent(tx, table, covered);
}

/** The reminder that each row is about. A damaged body has none, and becomes a dead letter when its turn comes. */
async function ownersOf(rt: Runtime, tx: Transaction, table: store.Table, rows: readonly store.HolderRow[]) {
  const holds = store.holds(table);
  if (holds === 'columns') return rows as readonly Owner[];
  if (holds === 'letter') {
    const owners = await readOwners(
      rt,
      tx,
      rows.map(({ key }) => Number(key)),
    );
    return rows.map(({ key }): Owner | undefined => owners.get(Number(key)));
  }
  const bodies = rows.map(({ body }) => body);
  const decoded = await (holds === 'reminder' ? rt.wire.decodeReminders(bodies) : rt.wire.decodeDeliveries(bodies));
  return decoded.map((reminder): Owner | undefined => (reminder instanceof Unreadable ? undefined : reminder));
}

/** The erased deliveries stay deferred, without their content, so that the group records them as cancelled. */
async function clearBundle(
  { wire }: Runtime,
  tx: Transaction,
  row: store.HolderRow,
  erasure: Erasure,
  executed: boolean,
) {
  const bundle = await wire.decodeBundle(row.body);
  if (bundle instanceof Unreadable) return [];
  const decoded = await wire.decodeDeliveries(bundle.entries.map(({ body }) => body));
  const isErased = (each: Delivery | Unreadable | undefined): each is Delivery =>
    each !== undefined && !(each instanceof Unreadable) && covers(erasure, each);
  const erased = decoded.filter(isErased);
  if (executed && erased.length > 0) {
    const part = (entries: typeof bundle.entries) => ({
      reminders: entries.length,
      body: wire.encodeBundle({ lane: bundle.lane, entries }),
    });
    await store.splitBundle(tx, row.key, {
      kept: part(bundle.entries.filter((_, index) => !isErased(decoded[index]))),
      erased: part(
        erased.map((each) => ({ dueAt: each.dueAt, body: wire.encodeStoredDelivery(withoutContent(each)) })),
      ),
    });
  }
  return erased;
}
