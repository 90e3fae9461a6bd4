/** An application that consumes in every group. Each handler leaves a trace that the checker can count. */
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { LATE_KIND, OBSERVED_KINDS, OBSERVER } from '../checker/audiences.mjs';
import { CHAIN } from '../checker/changes.mjs';
import { UNRULY } from '../checker/unruly.mjs';
import { openJournal } from '../journal.mjs';
import { seeded } from '../random.mjs';
import { until } from '../rig/waiting.mjs';
import { pullUntil } from './pull-worker.mjs';
import { trueNow } from './skew.mjs';
import { unrulyHandlers } from './unruly.mjs';

const { library, dir, seed, audit, groups, ports, deployedFile } = JSON.parse(process.env.FAULTS_PLAN);
const { connect, SnoozeError } = await import(library);
const random = seeded(`${seed}/consumer/${process.env.FAULTS_LIFE}`);
const noteCall = openJournal(dir, 'calls');

const LEASE_MS = 4000;
// So small that what comes due during a fault is deferred.
const MAX_PENDING = 1000;
const SLOW_MS = 100;

function handlersOf(ripen, group, close) {
  const write = (reminders, { tx }) =>
    tx.query(`insert into ${audit}.effects select $1, * from unnest($2::text[], $3::int[], $4::bigint[], $5::int[])`, [
      group,
      reminders.map(({ id }) => id),
      reminders.map(({ payload }) => payload.version),
      reminders.map(({ dueAt }) => dueAt.getTime()),
      reminders.map(({ attempt }) => attempt),
    ]);
  const writePart = ({ id, payload, dueAt, attempt }, tx, part, note = null) => {
    const values = [group, id, payload.version, dueAt.getTime(), attempt, part, note];
    return tx.query(`insert into ${audit}.effects values ($1, $2, $3, $4, $5, $6, $7)`, values);
  };
  const writeOne = (reminder, context) => write([reminder], context);
  const commit = (reminder, _result, context) => writeOne(reminder, context);
  const called = ({ id, payload: { version }, dueAt }, { idempotencyKey: key }, more) =>
    noteCall({ group, id, version, dueMs: dueAt.getTime(), atMs: trueNow(), key, ...more });
  const retry = { delays: Array(10).fill('300ms') };
  // In one group only, since a block holds up the whole process.
  const blockMs = group === groups[0] ? LEASE_MS + 500 : 0;
  const unruly = unrulyHandlers({ write: writePart, close, blockMs });
  return {
    ...Object.fromEntries(Object.entries(unruly).filter(([kind]) => UNRULY[kind].ownHandler)),
    batch: { retry, transactionBatch: write },
    [LATE_KIND]: { retry, transactionBatch: write },
    swept: { retry, transactionBatch: write },
    replayed: { retry, transactionBatch: write },
    single: {
      retry,
      transaction: (reminder, context) => (unruly[reminder.payload.as]?.transaction ?? writeOne)(reminder, context),
    },
    chain: {
      retry,
      async transaction(reminder, { tx }) {
        await writeOne(reminder, { tx });
        const { id, kind, payload, dueAt } = reminder;
        if (group !== groups[0] || payload.version === CHAIN.links) return;
        const next = { id, kind, payload: { version: payload.version + 1 }, dueAt: dueAt.getTime() + CHAIN.gapMs };
        await ripen.replace(next, { tx });
      },
    },
    // Mostly one statement, so that its calls come to overlap. The second version counts itself in a row, in two steps.
    counting: {
      retry,
      async transaction(reminder, { tx }) {
        if (reminder.payload.version === 1) return writeOne(reminder, { tx });
        const { rows } = await tx.query(`select total from ${audit}.counters where group_name = $1 for update`, [
          group,
        ]);
        const total = Number(rows[0].total) + 1;
        await tx.query(`update ${audit}.counters set total = $2 where group_name = $1`, [group, total]);
        await writePart(reminder, tx, 'first', String(total));
      },
    },
    guarded: { retry, guard: () => false, transaction: writeOne },
    // These two fail after writing, so a write that is not rolled back shows.
    flaky: {
      retry,
      async transaction(reminder, context) {
        await writeOne(reminder, context);
        if (reminder.attempt === 1) throw new Error('flaky');
      },
    },
    doomed: {
      retry: { delays: ['200ms', '200ms'] },
      async transaction(reminder, context) {
        await writeOne(reminder, context);
        throw new Error('doomed');
      },
    },
    outside: {
      retry,
      concurrency: { limit: 10, key: ({ id }) => id.at(-1) },
      async run(reminder, context) {
        called(reminder, context);
        await sleep(20);
        if (reminder.attempt === 1 && reminder.id.endsWith('0')) throw new Error('flaky');
      },
      commit,
    },
    slow: {
      retry,
      concurrency: 1,
      run(reminder, context) {
        called(reminder, context);
        return sleep(SLOW_MS);
      },
      commit,
    },
    // It has no retry, so a snooze that counted as a failure would make a dead letter.
    snoozing: {
      retry: [],
      run(reminder, context) {
        const snoozes = random.chance(0.6);
        called(reminder, context, { snoozes });
        if (snoozes) throw new SnoozeError({ delay: '400ms' });
      },
      commit,
    },
  };
}

function consume(ripen, group, { close, isDeployed }) {
  const observe = group === OBSERVER;
  const handles = (kind) =>
    observe ? OBSERVED_KINDS.includes(kind) : kind !== LATE_KIND || (isDeployed && group === groups.at(-1));
  const handlers = Object.fromEntries(
    Object.entries(handlersOf(ripen, group, close)).filter(([kind]) => handles(kind)),
  );
  return ripen.consume({ group, handlers, observe, from: 'oldest', lease: `${LEASE_MS}ms`, maxPending: MAX_PENDING });
}

/** Resolves with the `client`, and with `closed`, which resolves when a handler has closed it. */
async function open(isDeployed) {
  const client = await connect();
  let onClosed;
  const closed = new Promise((resolve) => (onClosed = resolve));
  const close = () => client.close().then(onClosed, () => {});
  try {
    await Promise.all([...groups, OBSERVER].map((group) => consume(client, group, { close, isDeployed })));
    return { client, closed };
  } catch (error) {
    console.error(error);
    await client.close();
    throw error;
  }
}

const stopping = new AbortController();
const stopped = once(process, 'SIGTERM').then(() => stopping.abort());
let onDeployed;
const deployed = new Promise((resolve) => (onDeployed = resolve));
const watching = setInterval(() => existsSync(deployedFile) && onDeployed(), 250);
const pulling = pullUntil(stopping.signal, { ports, dir });
// When a handler has closed the client, or the late kind's handler is deployed, the application opens another.
while (!stopping.signal.aborted) {
  const isDeployed = existsSync(deployedFile);
  const { client, closed } = await until('the servers', () => open(isDeployed));
  console.log('serving');
  await Promise.race([stopped, closed, ...(isDeployed ? [] : [deployed])]);
  await client.close();
}
clearInterval(watching);
await pulling;
