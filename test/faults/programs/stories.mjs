/**
 * What clients do. A story takes a cohort of fresh ids through a few commands, each sent after the one before was
 * acknowledged, and ends at the first that was not. Unless told which, `s.put` and `s.cancel` choose between the
 * library, a Postgres transaction and plain records.
 */
import { LATE_KIND } from '../checker/audiences.mjs';
import { UNRULY } from '../checker/unruly.mjs';

const PLAIN = { plain: true };
const COMMITTED = { ...PLAIN, kafkaTransaction: 'commit' };
const ABORTED = { ...PLAIN, kafkaTransaction: 'abort' };
const ABANDONED = { ...PLAIN, kafkaTransaction: 'abandon' };

const once = (fields) => (s) => s.put('schedule', 1, { ...s.due(), ...fields });

/** Schedules, and waits until a change would be timely, barely timely or too late. */
async function scheduleAndWait(s, fields) {
  const delayMs = s.delayMs(2500);
  const dueMs = s.now() + delayMs;
  if (!(await s.put('schedule', 1, { ...s.due(delayMs), ...fields }))) return false;
  const noticeMs = s.random.pick([delayMs, s.random.between(1500, 4000), 1300, 1100, s.random.between(-500, 900)]);
  await s.sleep(dueMs - noticeMs - s.now());
  return true;
}

const cancelled = (fields) => async (s) => (await scheduleAndWait(s, fields)) && s.cancel();

const cancelledAtOnce = (how) => async (s) =>
  (await s.put('schedule', 1, { ...s.due(s.longestMs()), ...how })) && s.cancel(how);

const replaced = (fields) => async (s) => {
  let acked = await scheduleAndWait(s, fields);
  for (let version = 2, last = s.random.between(2, 4); acked && version <= last; version++) {
    acked = await s.put('replace', version, { ...s.due(), ...fields });
  }
};

const twice = (op) => async (s) => {
  const dueMs = s.now() + s.delayMs();
  if (!(await s.put(op, 1, { dueMs }))) return;
  await s.sleep(s.random.between(0, 2500));
  await s.put(op, 1, { dueMs });
};

/** A second use of the id, with another payload. One that asks to be dropped has a due time of its own too. */
const usedAgain = (keepFirst) => async (s) => {
  const dueMs = s.now() + s.delayMs();
  if (!(await s.put('schedule', 1, { dueMs }))) return;
  await s.sleep(s.random.between(0, 2500));
  await s.put('schedule', 2, keepFirst ? { keepFirst, dueMs: s.now() + s.delayMs() } : { dueMs });
};

/** Takes the steps of one of the `plans`. A move goes to an earlier or a later time. */
const moved =
  (...plans) =>
  async (s) => {
    const steps = { move: () => s.reschedule(s.now() + s.delayMs() + 2000), cancel: s.cancel };
    if (!(await s.put('schedule', 1, { dueMs: s.now() + s.longestMs() + 3000 }))) return;
    for (const step of s.random.pick(plans)) if (!(await steps[step]())) return;
  };

const erased = async (s) => (await scheduleAndWait(s, { kind: s.random.pick(['batch', 'outside']) })) && s.erase();

/** The worker snoozes what it gets soon after the due time. Half of the ids are cancelled meanwhile. */
async function pulled(s) {
  const dueMs = s.now() + s.delayMs();
  if (!(await s.put('schedule', 1, { kind: 'pulled', dueMs }))) return;
  await s.sleep(dueMs + 1500 - s.now());
  await s.cancel({ ids: s.ids.filter((_, index) => index % 2 === 0) });
}

/** Enough calls of one statement for each process to overlap them, and then some that read a row and write it. */
async function counting(s) {
  const dueMs = s.now() + s.delayMs();
  if (!(await s.put('schedule', 1, { ids: s.ids.slice(12), kind: 'counting', dueMs }))) return;
  await s.put('schedule', 2, { ids: s.ids.slice(0, 12), kind: 'counting', dueMs: dueMs + 2500 });
}

/** An order, and for half of the ids a payment that is timely, barely timely or too late. */
async function watched(s) {
  const delayMs = s.delayMs(3000);
  if (!(await s.put('schedule', 1, { watched: true, delayMs }))) return;
  await s.sleep(delayMs - s.random.pick([delayMs, delayMs, 2000, 1300, 0]));
  await s.cancel({ watched: true, ids: s.ids.filter((_, index) => index % 2 === 0) });
}

/** A third of the ids are scheduled before the range that is cancelled, a third in it and a third after it. */
async function cancelByKind(s) {
  const dueMs = s.now() + s.longestMs();
  const edges = [];
  for (const third of [0, 1, 2]) {
    const ids = s.ids.filter((_, index) => index % 3 === third);
    if (!(await s.put('schedule', 1, { ids, kind: 'swept', dueMs }))) return;
    await s.sleep(20);
    edges.push(s.now());
  }
  await s.cancel({ ids: undefined, sweep: { kind: 'swept', fromMs: edges[0], toMs: edges[1] } });
}

/** Half of the ids are cancelled. */
async function toTarget(s) {
  const fields = { target: s.target, dueMs: s.now() + s.delayMs(), ...(s.random.chance(0.3) && PLAIN) };
  if (await s.put('schedule', 1, fields)) await s.cancel({ ids: s.ids.filter((_, index) => index % 2 === 0) });
}

/** A schedule whose producer dies, one that aborts, one that commits, and a cancel of half of the last that does any. */
async function inKafkaTransactions(s) {
  const [kept, changed, never] = [0, 1, 2].map((third) => s.ids.filter((_, index) => index % 3 === third));
  const due = s.due(s.delayMs(3000));
  for (const how of [ABANDONED, ABORTED]) await s.put('schedule', 1, { ids: never, ...due, ...how });
  const openMs = s.random.pick([0, 0, 2000]);
  if (!(await s.put('schedule', 1, { ids: [...kept, ...changed], ...due, ...COMMITTED, openMs }))) return;
  await s.cancel({ ids: changed, ...s.random.pick([COMMITTED, COMMITTED, ABORTED, ABANDONED]) });
}

const UNRULY_KINDS = Object.keys(UNRULY).filter((kind) => !UNRULY[kind].calm);

/** One of each unruly kind, all due at the same moment as well-behaved ones, so that they share transactions. */
function amongUnruly(s) {
  const dueMs = s.now() + s.delayMs(1000);
  const kinds = s.random.shuffle([...UNRULY_KINDS, ...UNRULY_KINDS.map(() => s.random.pick(['single', 'batch']))]);
  return Promise.all(kinds.map((kind, index) => s.put('schedule', 1, { ids: [s.ids[index]], kind, dueMs })));
}

/** One key, due 20 ms apart and sent latest first, by any route. The first fails once, and must hold back the rest. */
function inOrder(s) {
  const firstMs = s.now() + s.delayMs(2500);
  const kindOf = (index) => (index === 0 ? 'flaky' : s.random.pick(['batch', 'single', 'outside']));
  const puts = s.ids.map((id, index) => ({
    ids: [id],
    kind: kindOf(index),
    orderKey: s.name,
    dueMs: firstMs + 20 * index,
  }));
  return Promise.all(puts.reverse().map((fields) => s.put('schedule', 1, fields)));
}

function seriesOf(s) {
  return { startMs: s.now() + 1000, everyMs: 1000, count: Math.floor(s.delayMs(3000) / 1000) };
}

/**
 * `size` is the number of ids. A story that `accumulates` leaves rows or records that are kept for good.
 * One that `isRequired` is also run as the client stops.
 */
export const STORIES = [
  { name: 'plain', weight: 22, size: 160, run: once() },
  { name: 'bulk', weight: 4, size: 100, run: once({ lane: 'bulk' }) },
  { name: 'single', weight: 4, size: 6, run: once({ kind: 'single' }) },
  { name: 'outside', weight: 4, size: 8, run: once({ kind: 'outside' }) },
  { name: 'flaky', weight: 1, size: 1, run: once({ kind: 'flaky' }) },
  { name: 'doomed', weight: 1, size: 1, run: once({ kind: 'doomed' }), accumulates: true },
  { name: 'unruly', weight: 1, size: 2 * UNRULY_KINDS.length, run: amongUnruly, isRequired: true },
  { name: 'guarded', weight: 1, size: 4, run: once({ kind: 'guarded' }) },
  { name: 'expiring', weight: 2, size: 20, run: once({ expiresAfterMs: 1500 }) },
  { name: 'rolled-back', weight: 2, size: 10, run: once({ tx: { holdMs: 300, rollBack: true } }) },
  { name: 'duplicate', weight: 3, size: 10, run: twice('schedule') },
  { name: 'saved-twice', weight: 3, size: 10, run: twice('replace') },
  { name: 'cancel', weight: 14, size: 20, run: cancelled() },
  { name: 'cancel-at-once', weight: 6, size: 6, run: cancelledAtOnce() },
  { name: 'cancel-plain', weight: 1, size: 10, run: cancelledAtOnce(PLAIN), isRequired: true },
  { name: 'cancel-kind', weight: 2, size: 30, run: cancelByKind, isRequired: true },
  { name: 'headers', weight: 1, size: 40, run: once(PLAIN), isRequired: true },
  { name: 'kafka-transaction', weight: 1, size: 30, run: inKafkaTransactions, isRequired: true },
  { name: 'target', weight: 2, size: 12, run: toTarget, accumulates: true, isRequired: true },
  { name: 'ordered', weight: 2, size: 5, run: inOrder, isRequired: true },
  { name: 'conflict', weight: 1, size: 2, run: usedAgain(false), accumulates: true, isRequired: true },
  { name: 'keep-first', weight: 1, size: 4, run: usedAgain(true), isRequired: true },
  { name: 'move', weight: 2, size: 1, run: moved(['move']), isRequired: true },
  { name: 'moves', weight: 2, size: 1, run: moved(['move', 'move'], ['move', 'cancel'], ['cancel', 'move']) },
  { name: 'erase', weight: 2, size: 1, run: erased, accumulates: true, isRequired: true },
  { name: 'snooze', weight: 2, size: 3, run: once({ kind: 'snoozing' }), isRequired: true },
  { name: 'pull', weight: 2, size: 8, run: pulled, isRequired: true },
  {
    name: 'chain',
    weight: 1,
    size: 2,
    run: (s) => s.put('schedule', 1, { kind: 'chain', dueMs: s.now() + s.delayMs() }),
    isRequired: true,
  },
  { name: 'watched', weight: 3, size: 8, run: watched, accumulates: true, isRequired: true },
  { name: 'counting', weight: 1, size: 400, run: counting, isRequired: true },
  { name: 'late', weight: 2, size: 6, run: once({ kind: LATE_KIND }) },
  { name: 'cancel-outside', weight: 2, size: 4, run: cancelled({ kind: 'outside' }) },
  { name: 'replace', weight: 8, size: 12, run: replaced() },
  { name: 'replace-outside', weight: 2, size: 3, run: replaced({ kind: 'outside' }) },
  {
    name: 'cancel-rolled-back',
    weight: 2,
    size: 6,
    run: async (s) => (await scheduleAndWait(s)) && s.cancel({ tx: { holdMs: 0, rollBack: true } }),
  },
  {
    name: 'reuse',
    weight: 4,
    size: 12,
    run: async (s) => (await cancelled()(s)) && s.put('schedule', 2, s.due()),
  },
  {
    name: 'tag',
    weight: 3,
    size: 30,
    run: async (s) => (await scheduleAndWait(s, { tags: [s.name] })) && s.cancel({ ids: undefined, tag: s.name }),
  },
  {
    name: 'series',
    weight: 2,
    size: 3,
    accumulates: true,
    async run(s) {
      const fields = { series: seriesOf(s), kind: s.random.pick(['batch', 'batch', 'outside']) };
      if (await s.put('schedule', 1, fields)) await s.put(s.random.pick(['schedule', 'replace']), 1, fields);
    },
  },
  {
    name: 'series-revised',
    weight: 1,
    size: 2,
    accumulates: true,
    isRequired: true,
    async run(s) {
      const series = { ...seriesOf(s), count: 6 };
      if (!(await s.put('schedule', 1, { series }))) return;
      await s.sleep(s.random.between(0, 3000));
      await s.put('schedule', 2, { series, revises: true });
    },
  },
  {
    name: 'series-cancel',
    weight: 1,
    size: 3,
    async run(s) {
      const series = seriesOf(s);
      if (!(await s.put('schedule', 1, { series }))) return;
      await s.sleep(s.random.between(0, series.count * 600));
      await s.cancel();
    },
  },
];
