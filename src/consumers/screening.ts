/** What happens between claiming pending rows and attempting them: marks, expiry, schema and rate. */
import { createHash } from 'node:crypto';
import { persist } from '../core/persist.js';
import { drawSlot, RATE_WINDOW_MS } from '../core/rate.js';
import { isExpired } from '../core/reminder.js';
import { decoded, reportDead } from '../reading.js';
import { loadFailures } from '../store/columns.js';
import { addDeadLetters } from '../store/dead-letters.js';
import { readMarks } from '../store/marks.js';
import { finishPending } from '../store/pending.js';
import type { PendingRow } from '../store/pending-claims.js';
import { lockRates, type RateRow, saveRates } from '../store/rates.js';
import { Unreadable } from '../wire/types.js';
import type { ConsumerContext } from './context.js';
import type { DueReminder } from './handlers.js';
import type { Route } from './routes.js';
import { bury, conclude, fail, newWork, prepare, validate, type Work } from './work.js';

/** The last of these crashes happened with nothing else running, so the reminder is their cause. */
export const FATAL_CRASHES = 4;

export interface Screened {
  /** To be attempted, each no sooner than its `runAt`. */
  ready: Work[];
  /** To be recorded as they are. */
  settled: Work[];
  /** For a rate that covers the whole kind: when it is worth claiming more. */
  nextClaimAt: number;
}

export async function screen(context: ConsumerContext, route: Route, rows: readonly PendingRow[]): Promise<Screened> {
  const works = await toWorks(context, route, rows);
  const deliveries = works.map((work) => work.delivery);
  const { marks, nowMs } = await persist(context, 'read the marks', () => readMarks(context.db, deliveries));
  const screened: Screened = { ready: [], settled: [], nextClaimAt: 0 };
  for (const work of works) {
    const canBeCancelled = route.mode === 'run' || work.attempts > 0;
    work.runAt = nowMs;
    if (canBeCancelled && marks.stopsAttempts(work.delivery)) conclude(work, 'cancelled');
    else if (isExpired(work.delivery, nowMs)) conclude(work, 'expired');
    else if (work.crashes >= FATAL_CRASHES)
      bury(work, 'crashed', 'its process died or stalled during each of its last attempts.');
    else {
      prepare(work);
      if (!route.handler.schema || (await validate(work, { nowMs, random: context.random }))) {
        screened.ready.push(work);
        continue;
      }
    }
    screened.settled.push(work);
  }
  return route.rate && screened.ready.length > 0 ? limitRate(context, route, route.rate, screened) : screened;
}

async function toWorks(context: ConsumerContext, route: Route, rows: readonly PendingRow[]): Promise<Work[]> {
  const bodies = rows.map((row) => row.body);
  const deliveries = await decoded(context, 'pending', () => context.wire.decodeDeliveries(bodies));
  const works: Work[] = [];
  for (const [index, delivery] of deliveries.entries()) {
    const row = rows[index] as PendingRow;
    if (delivery instanceof Unreadable) await buryDamaged(context, row, delivery.reason);
    else {
      const work = newWork(delivery, route, row.rerun);
      work.attempts = row.attempts;
      work.replayed = row.replayed;
      work.crashes = row.crashes;
      work.failed = row.failed;
      work.failures = loadFailures(row.failures);
      work.claimed = { pendingNo: row.pendingNo, lease: row.lease };
      works.push(work);
    }
  }
  return works;
}

async function buryDamaged(context: ConsumerContext, row: PendingRow, error: string): Promise<void> {
  const { groupNo, name } = context.group.settings;
  const { id, kind, pendingNo } = row;
  const record = { key: null, value: row.body, headers: [] };
  const letter = {
    source: `pending/${pendingNo}`,
    stage: 'consumer',
    reason: 'unreadable',
    error,
    groupNo,
    id,
    kind,
    record,
  } as const;
  await persist(context, 'write dead letters', () =>
    context.db.transaction(async (tx) => {
      await finishPending(tx, [{ ...row, outcome: 'dead' }]);
      await addDeadLetters(tx, [letter]);
    }),
  );
  reportDead(context, name, [letter]);
}

async function limitRate(context: ConsumerContext, route: Route, rate: NonNullable<Route['rate']>, screened: Screened) {
  const { clock, db, group, random } = context;
  const { groupNo } = group.settings;
  const { settled } = screened;
  const keyed: { work: Work; key: string }[] = [];
  for (const work of screened.ready) {
    try {
      // Hashed, because it is users' text of any length.
      const key = rate.keyOf
        ? createHash('sha256')
            .update(String(rate.keyOf(work.reminder as DueReminder)))
            .digest('hex')
        : '';
      keyed.push({ work, key: key.slice(0, 32) });
    } catch (error) {
      work.attempts++;
      fail(work, error, { nowMs: clock.now(), random });
      settled.push(work);
    }
  }
  const { slots, states } = await persist(context, 'apply a rate limit', () =>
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
    (granted ? ready : settled).push(work);
    // Under one rate for the whole kind, the rest go back to the front of the queue, which waits as a whole.
    if (granted) work.runAt = atMs;
    else work.runAt = rate.keyOf ? atMs - RATE_WINDOW_MS / 2 : work.delivery.dueAt;
  });
  return { ready, settled, nextClaimAt: rate.keyOf ? 0 : (states[0]?.nextMs ?? 0) - RATE_WINDOW_MS / 2 };
}
