/** An application that consumes in every group, through one release's library. Its traces name the release. */
import { LATE_KIND } from '../../faults/checker/audiences.mjs';
import { openJournal } from '../../faults/journal.mjs';

const { name: release, library, dir, effects, groups, maxPending, snoozeMs } = JSON.parse(process.env.UPGRADE_PLAN);
const { connect, PermanentError, SnoozeError } = await import(library);
const noteCall = openJournal(dir, 'calls');

function handlersOf(group) {
  const isLive = group === groups.at(-1);
  const write = (reminders, { tx }) =>
    tx.query(`insert into ${effects} select $1, $2, * from unnest($3::text[], $4::int[], $5::bigint[])`, [
      release,
      group,
      reminders.map(({ id }) => id),
      reminders.map(({ payload }) => payload.version),
      reminders.map(({ dueAt }) => dueAt.getTime()),
    ]);
  // If an upgrade forgot an attempt, the reminder fails again here, and is found missing.
  function failAtFirst({ id, attempt, payload }) {
    if (!isLive || attempt > 1 || payload.version > 1) return;
    if (id.startsWith('snoozed') && release === 'old') throw new SnoozeError({ delay: `${snoozeMs}ms` });
    if (id.startsWith('retrying')) throw new Error('not yet');
    if (/^(dead|held)/.test(id)) throw new PermanentError('not until it is redriven');
  }
  // Longer than the test, so a retry waits until `ripen retry` makes it due.
  const retry = ['1h'];
  return {
    batch: { retry, transactionBatch: write },
    crowded: { retry, transactionBatch: write },
    ...(isLive && release === 'new' && { [LATE_KIND]: { retry, transactionBatch: write } }),
    single: {
      retry,
      async transaction(reminder, context) {
        await write([reminder], context);
        failAtFirst(reminder);
      },
    },
    outside: {
      retry,
      run(reminder, { idempotencyKey: key }) {
        const { id, payload, dueAt } = reminder;
        noteCall({ release, group, id, version: payload.version, dueMs: dueAt.getTime(), atMs: Date.now(), key });
        failAtFirst(reminder);
      },
      commit: (reminder, _result, context) => write([reminder], context),
    },
  };
}

const ripen = await connect();
const options = { from: 'oldest', lease: `${snoozeMs}ms`, maxPending };
await Promise.all(groups.map((group) => ripen.consume({ group, handlers: handlersOf(group), ...options })));
process.on('SIGTERM', () => ripen.close().then(() => process.exit(0)));
console.log('serving');
