/** What happens between leasing pending rows and attempting them: marks, expiry, crashes, schema and rate. */
import { createHash } from 'node:crypto';
import { drawSlot, RATE_WINDOW_MS } from '../../core/flow/rate.js';
import { formatDuration } from '../../core/input/duration.js';
import { keepTrying } from '../../runtime/loops.js';
import { decoded, reportDead } from '../../runtime/reading.js';
import { addDeadLetters } from '../../store/delivery/dead-letters.js';
import type { PendingRow } from '../../store/delivery/pending.js';
import { finishPending } from '../../store/delivery/pending.js';
import { lockRates, type RateRow, saveRates } from '../../store/delivery/rates.js';
import { loadFailures } from '../../store/pg/columns.js';
import { Unreadable } from '../../wire/types.js';
import type { ConsumerContext } from '../context.js';
import { endRepeats } from '../outcomes/inbox.js';
import { Work } from '../outcomes/work.js';
import type { Route } from '../routes.js';
import { checkPayload } from './due-reminder.js';
import { askKey, rateKeyOf } from './keys.js';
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
    const { rerun, replayed, attempts, crashes, failed, snoozedUntil, pendingNo, lease, key } = row;
    const history = { attempts, crashes, failed, snoozedUntil, failures: loadFailures(row.failures) };
    if (delivery instanceof Unreadable) await giveUpDamaged(context, row, delivery.reason);
    else works.push(new Work(delivery, route, { rerun, replayed, history, key, lease: { pendingNo, lease } }));
  }
  return works;
}

export async function checkBeforeAttempt(
  context: ConsumerContext,
  route: Route,
  works: readonly Work[],
): Promise<Checked> {
  if (!(await askService(context, works))) return { ready: [], nextLeaseAt: 0 };
  const deliveries = works.map((work) => work.delivery);
  const { marks, nowMs } = await keepTrying(context, 'read the marks', () => context.group.marks.read(deliveries));
  for (const work of works) {
    if (work.state.is === 'ended') continue;
    work.waitUntil(nowMs);
    if (!work.review(marks, nowMs) || work.crashes < FATAL_CRASHES) continue;
    const lease = formatDuration(context.group.settings.leaseMs);
    const cause = `its process died, or blocked its event loop for longer than the lease of ${lease}`;
    work.giveUp('crashed', `${cause}, during each of its last attempts.`);
  }
  let ready = works.filter((work) => work.state.is === 'waiting');
  if (route.handler.schema || route.turns) {
    const passes = async (work: Work) => (await checkPayload(context, route, work)) && hasKey(context, route, work);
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
    await honourCancels(
      context,
      service,
      works.filter((work) => work.state.is === 'waiting'),
    );
    return true;
  };
  return keepTrying(context, "ask the service's database", ask).catch(() => false);
}

/** If not, it is given one and goes back to wait for its key's turn. */
async function hasKey(context: ConsumerContext, route: Route, work: Work): Promise<boolean> {
  if (!route.turns || work.key?.startsWith(route.turns.prefix)) return true;
  await askKey(context, route, route.turns, work);
  return false;
}

async function giveUpDamaged(context: ConsumerContext, row: PendingRow, error: string): Promise<void> {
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
  await keepTrying(context, 'write dead letters', () =>
    context.db.transaction(async (tx) => {
      await finishPending(tx, [{ ...row, outcome: 'dead' }]);
      await addDeadLetters(tx, [letter]);
    }),
  );
  reportDead(context, name, [letter]);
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
    // Under one rate for the whole kind, the rest go back to the front of the queue, which waits as a whole.
    work.waitUntil(granted ? atMs : rate.keyOf ? atMs - RATE_WINDOW_MS / 2 : work.delivery.dueAt);
  });
  return { ready, nextLeaseAt: rate.keyOf ? 0 : (states[0]?.nextMs ?? 0) - RATE_WINDOW_MS / 2 };
}
