/** Has an old release store a reminder in each state that it knows. An id begins with its sort, which names that state. */
import { expect } from 'vitest';
import { LATE_KIND } from '../faults/checker/audiences.mjs';
import { type Installation, LIVE, MAX_PENDING, PAUSED, until } from './installation.js';
import { idsOf, type Send } from './load.js';
import type { Release } from './releases.js';

export const DAY_MS = 86_400_000;
const KINDS = ['single', 'outside'];
const EACH = 2;
const STRANDED = { tx: { holdMs: 0 }, isStranded: true };

export const ofEachKind = (sort: string) => KINDS.flatMap((kind) => idsOf(`${sort}-${kind}`, EACH));
export const isSort = (sort: string) => (row: { id: string }) => row.id.startsWith(`${sort}-`);
export const sortedIds = (rows: { id: string }[]) => rows.map(({ id }) => id).sort();

export const put = (send: Send, sort: string, fields: object) =>
  Promise.all(
    KINDS.map((kind) => send({ op: 'schedule', ids: idsOf(`${sort}-${kind}`, EACH), version: 1, kind, ...fields })),
  );
export const cancel = (send: Send, sort: string) => send({ op: 'cancel', ids: ofEachKind(sort) });
const forEachId = (send: Send, sort: string, command: object) =>
  Promise.all(ofEachKind(sort).map((id) => send({ ids: [id], ...command })));

export const untilOutcome = (t: Installation, sort: string, outcome: string, group = LIVE) =>
  until(async () => {
    const rows = (await t.evidence()).ledger.filter(isSort(sort));
    const reached = rows.filter((row) => row.group === group && row.outcome === outcome);
    expect(sortedIds(reached), `${sort} ${outcome}`).toEqual(ofEachKind(sort).sort());
  });

const untilFailed = (t: Installation, sort: string) =>
  until(async () => expect(await t.count(`pending where id like '${sort}-%' and failed > 0`), sort).toBeGreaterThan(0));

/** What both releases have: unread, delivered, retrying, dead, parked, passed over, and series. */
export async function storeAsIn01(t: Installation, old: Release, send: Send, series: { startMs: number }) {
  const dueMs = series.startMs - 2000;
  await t.cli(old, `pause --group ${PAUSED}`);
  await Promise.all([
    ...['fired', 'retrying', 'retrying_cancelled', 'dead', 'dead_cancelled'].map((sort) => put(send, sort, { dueMs })),
    // A replace begins a new generation, which is part of the idempotency key.
    put(send, 'retrying_replaced', { op: 'replace', dueMs }),
    ...['distant', 'distant_cancelled'].map((sort) => put(send, sort, { dueMs: dueMs + 60 * DAY_MS })),
    ...['series', 'series_cancelled'].map((sort) => put(send, sort, { series })),
    put(send, 'passed_over', { kind: LATE_KIND, dueMs }),
  ]);
  await untilOutcome(t, 'fired', 'delivered');
  for (const sort of ['retrying', 'retrying_replaced', 'retrying_cancelled']) {
    await untilOutcome(t, sort, 'pending');
    await untilFailed(t, sort);
  }
  for (const sort of ['dead', 'dead_cancelled']) await untilOutcome(t, sort, 'dead');
  for (const sort of ['retrying', 'dead', 'distant', 'series']) await cancel(send, `${sort}_cancelled`);
  await until(async () => expect(await t.count("tallies where event = 'passed_over'")).toBe(1));
  return { dueMs };
}

/** What 0.2 added: set aside, held, waiting behind an order key's head, snoozed, erased, and in a service's outbox. */
export async function storeAsIn02(t: Installation, old: Release, send: Send) {
  const service = await t.addService(old, 'idle');
  const stranding = await t.producer(old, service);
  await t.cli(old, `pause --group ${LIVE} --kind crowded`);
  const dueMs = Date.now();
  const inLine = { orderKey: 'line', version: 1, op: 'schedule' };
  await Promise.all([
    ...['held', 'snoozed', 'erased_unread'].map((sort) => put(send, sort, { dueMs })),
    send({ op: 'schedule', ids: idsOf('set_aside-', 2 * MAX_PENDING), version: 1, kind: 'crowded', dueMs }),
    send({ ...inLine, ids: ['retrying_head-'], kind: 'single', dueMs: dueMs + 4000 }),
    ...ofEachKind('in_line').map((id, n) => send({ ...inLine, ids: [id], kind: 'outside', dueMs: dueMs + 4020 + n })),
    stranding
      .send({ op: 'schedule', ids: ofEachKind('outbox'), version: 1, kind: 'outside', dueMs, ...STRANDED })
      .then(stranding.stop),
  ]);
  await untilOutcome(t, 'held', 'dead');
  await put(send, 'held', { op: 'replace', version: 2, dueMs });
  await untilOutcome(t, 'erased_unread', 'delivered');
  await forEachId(send, 'erased_unread', { op: 'erase' });
  await untilFailed(t, 'retrying_head');
  for (const sort of ['in_line', 'snoozed']) await untilOutcome(t, sort, 'pending');
  await until(async () => {
    expect(await t.count('held')).toBe(ofEachKind('held').length);
    expect(await t.count("backlog where kind = 'crowded'")).toBeGreaterThan(0);
  });
  return { service };
}

/** Moves and erasures of what still waits. They come just before the upgrade, so that it falls due afterwards. */
export async function changeAsIn02(send: Send) {
  const soonMs = Date.now() + 25_000;
  const change = async (sort: string, dueMs: number, command: object) => {
    await put(send, sort, { dueMs });
    await forEachId(send, sort, command);
  };
  await Promise.all([
    change('moved_sooner', soonMs + 60 * DAY_MS, { op: 'reschedule', dueMs: soonMs }),
    change('moved_later', soonMs, { op: 'reschedule', dueMs: soonMs + 3000 }),
    change('erased', soonMs, { op: 'erase' }),
  ]);
}
