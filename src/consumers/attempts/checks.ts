/** What comes before an attempt: erasures, marks, expiry, crashes, schema, key and rate. */
import { createHash } from 'node:crypto';
import { Marks } from '../../core/flow/marks.js';
import { drawSlot, RATE_WINDOW_MS } from '../../core/flow/rate.js';
import { steadyMs } from '../../core/flow/steps.js';
import { formatDuration } from '../../core/input/duration.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, reportDead } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { finishPending } from '../../store/delivery/pending.js';
import type { PendingRow } from '../../store/delivery/queue.js';
import { lockRates, type RateRow, saveRates } from '../../store/delivery/rates.js';
import { erasedAmong } from '../../store/flow/erasures.js';
import { loadFailures } from '../../store/pg/columns.js';
import type { Sql } from '../../store/pg/sql.js';
import { Unreadable } from '../../wire/types.js';
import type { ConsumerContext } from '../context.js';
import type { Group } from '../group/group.js';
import { endRepeats } from '../outcomes/inbox.js';
import { AFTER_SETBACK, isWaiting, Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { checkPayload } from './due-reminder.js';
import { hasItsKey, rateKeyOf } from './keys.js';
import { honourCancels } from './service-cancels.js';

/** The last of these crashes happened with nothing else running, so the reminder is their cause. */
export const FATAL_CRASHES = 4;

export interface Checked {
  /** To be attempted, each no sooner than its `runAt`. The other works are to be recorded as they are. */
  ready: Work[];
  /** For a rate that covers the whole kind: when it is worth leasing more. */
  nextLeaseAt: number;
}

/** A row that cannot be decoded becomes a dead letter here. */
export async function toWorks(context: ConsumerContext, route: Route, rows: readonly PendingRow[]): Promise<Work[]> {
  const bodies = rows.map((row) => row.body);
  const deliveries = await decoded(context, 'pending', () => context.wire.decodeDeliveries(bodies));
  const works: Work[] = [];
  for (const [index, delivery] of deliveries.entries()) {
    const row = rows[index] as PendingRow;
    const { rerun, replayNo, attempts, crashes, failed, snoozedUntil, pendingNo, lease, key } = row;
    const history = { attempts, crashes, failed, snoozedUntil, failures: loadFailures(row.failures) };
    if (delivery instanceof Unreadable) await giveUpDamaged(context, row, delivery);
    else works.push(new Work(delivery, route, { rerun, replayNo, history, key, lease: { pendingNo, lease } }));
  }
  return works;
}

/** Ends the erased works as cancelled, so that their content is neither handled nor stored. */
export async function endErased(sql: Sql, works: readonly Work[]): Promise<void> {
  const erased = await erasedAmong(
    sql,
    works.map((work) => work.delivery),
  );
  if (erased.size > 0) for (const work of works) if (erased.has(work.delivery)) work.cancel();
}

/**
 * In the transaction that records them: ends the works that are erased, or that a cancel stops before their handler is
 * called there. One that goes to the queue is judged when it leaves it, unless it would overwrite an outcome meanwhile.
 */
export async function endStopped({ group }: ConsumerContext, tx: Sql, works: readonly Work[]): Promise<void> {
  // An erasure takes a pending row away, and so its lease.
  await endErased(
    tx,
    works.filter((work) => !work.lease),
  );
  const isAsked = ({ state, attempts, rerun }: Work) =>
    state.is === 'handling' || (attempts === 0 && (state.is === 'dead' || rerun > 0));
  const asked = group.settings.observes ? [] : works.filter((work) => isAsked(work) && !work.isRestored);
  if (asked.length === 0) return;
  const { marks } = await group.marks.read(
    asked.map((work) => work.delivery),
    tx,
  );
  for (const work of asked) if (marks.stopsAttempts(work.delivery)) work.cancel();
}

/** The checks that are the same for every handler. Of works that are waiting, gives those that still are. */
export async function stillWaiting(context: ConsumerContext, works: readonly Work[]): Promise<Work[]> {
  const { group } = context;
  if (works.length === 0 || !(await askService(context, works))) return [];
  const { observes } = group.settings;
  const deliveries = observes ? [] : works.map((work) => work.delivery);
  const view = await keepTrying(context, 'read the marks', () => group.marks.read(deliveries));
  const nowMs = steadyMs(view.nowMs, context.clock);
  const marks = observes ? new Marks() : view.marks;
  for (const work of works) {
    if (work.state.is === 'ended') continue;
    work.waitUntil(nowMs);
    if (group.recovery.assumesDone && work.route?.mode === 'run' && work.replayNo === AFTER_SETBACK.reread) {
      work.recover('delivered');
      continue;
    }
    if (!work.review(marks, nowMs) || work.crashes < FATAL_CRASHES) continue;
    const lease = formatDuration(context.group.settings.leaseMs);
    const cause = `its process died, or blocked its event loop for longer than the lease of ${lease}`;
    work.giveUp('crashed', `${cause}, during each of its last attempts.`);
  }
  const waiting = () => works.filter(isWaiting);
  await group.settings.targets?.review(waiting());
  return waiting();
}

/** For works that are waiting. */
export async function checkBeforeAttempt(
  context: ConsumerContext,
  route: Route,
  works: readonly Work[],
): Promise<Checked> {
  let ready = await stillWaiting(context, works);
  const { turns } = route;
  if (route.handler.schema || (turns && works[0]?.lease)) {
    const passes = async (work: Work) =>
      (await checkPayload(context, route, work)) && (!turns || hasItsKey(context, route, turns, work));
    const passed = await Promise.all(ready.map(passes));
    ready = ready.filter((_, index) => passed[index]);
  }
  return route.rate && ready.length > 0 ? limitRate(context, route, route.rate, ready) : { ready, nextLeaseAt: 0 };
}

/**
 * Ends the works that a service's own database knows to be done or cancelled, and waits while it is away, so that no
 * attempt is spent on an outage. False if the consumer stopped meanwhile.
 */
async function askService(context: ConsumerContext, works: readonly Work[]): Promise<boolean> {
  const service = context.group.settings.home?.db;
  if (!service) return true;
  const ask = async () => {
    await endRepeats(context, service, works);
    await honourCancels(context, service, works.filter(isWaiting));
    return true;
  };
  return keepTrying(context, "ask the service's database", ask).catch(() => false);
}

/** For a stored delivery that cannot be decoded. */
export function damagedLetter({ settings }: Group, source: string, body: Buffer, { reason }: Unreadable): DeadLetter {
  const record = { key: null, value: body, headers: [] };
  return { source, stage: 'consumer', reason: 'unreadable', error: reason, groupNo: settings.groupNo, record };
}

async function giveUpDamaged(context: ConsumerContext, row: PendingRow, damage: Unreadable): Promise<void> {
  const { id, kind, pendingNo, body } = row;
  const letter = { ...damagedLetter(context.group, `pending/${pendingNo}`, body, damage), id, kind };
  await keepTrying(context, 'write dead letters', () =>
    context.db.transaction(async (tx) => {
      await finishPending(tx, [{ ...row, outcome: 'dead' }]);
      await addDeadLetters(tx, [letter]);
    }),
  );
  reportDead(context, context.group.settings.name, [letter]);
}

async function limitRate(
  context: ConsumerContext,
  route: Route,
  rate: NonNullable<Route['rate']>,
  works: readonly Work[],
): Promise<Checked> {
  const { clock, db, group } = context;
  const { groupNo } = group.settings;
  const keys = await Promise.all(works.map((work) => rateKeyOf(context, route, work)));
  const keyed = works.flatMap((work, index) => {
    const key = keys[index];
    // Hashed, because it is users' text of any length.
    if (key === undefined) return [];
    return { work, key: rate.keyOf ? createHash('sha256').update(key).digest('hex').slice(0, 32) : '' };
  });
  const { slots, states } = await keepTrying(context, 'apply a rate limit', () =>
    db.transaction(async (tx) => {
      const states = await lockRates(tx, groupNo, route.name, [...new Set(keyed.map(({ key }) => key))]);
      const byKey = new Map(states.map((state) => [state.key, state]));
      const nowMs = clock.now();
      const slots = keyed.map(({ key }) => drawSlot(byKey.get(key) as RateRow, rate.gapMs, nowMs));
      await saveRates(tx, groupNo, route.name, states);
      return { slots, states };
    }),
  );
  const ready: Work[] = [];
  keyed.forEach(({ work }, index) => {
    const { granted, atMs } = slots[index] as (typeof slots)[number];
    if (granted) ready.push(work);
    // Under one rate for the whole kind, the rest go back to the head of the queue, which waits as a whole.
    work.waitUntil(granted ? atMs : rate.keyOf ? atMs - RATE_WINDOW_MS / 2 : work.delivery.dueAt);
  });
  return { ready, nextLeaseAt: rate.keyOf ? 0 : (states[0]?.nextMs ?? 0) - RATE_WINDOW_MS / 2 };
}
