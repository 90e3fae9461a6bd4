/** Sends commands, and logs each before it is sent and again when its outcome is known. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { UNRULY } from '../checker/unruly.mjs';
import { openJournal } from '../journal.mjs';
import { sendPlain } from './plain-records.mjs';

/**
 * Returns a function that sends one command for all its `ids`, and resolves with whether it was acknowledged.
 * A command with `tx` needs `pool`, and a `plain` or `watched` one needs `kafka`: `{ brokers, namespace }`.
 */
export function commandSender({ ripen, pool, kafka, dir, now, onError }) {
  const note = openJournal(dir, 'commands');

  async function inTransaction(command) {
    const tx = await pool.connect().catch(() => undefined);
    if (!tx) return { status: 'aborted' };
    let status = 'aborted';
    try {
      await tx.query('begin');
      await issue(ripen, command, { tx });
      await sleep(command.tx.holdMs);
      if (command.tx.rollBack) await tx.query('rollback');
      else {
        status = 'unknown';
        if ((await tx.query('commit')).command === 'COMMIT') status = 'acked';
      }
      tx.release();
      return { status };
    } catch (error) {
      tx.release(true);
      return { status, error: describe(error) };
    }
  }

  const overKafka = (command) =>
    issue(ripen, command).then(
      (answer) => ({ status: 'acked', ...answer }),
      (error) => ({ status: 'unknown', error: describe(error) }),
    );

  function send(command) {
    if (command.plain || command.watched)
      return sendPlain(
        kafka,
        command,
        command.ids?.map((id) => reminderOf(id, command)),
        now,
      );
    return command.tx ? inTransaction(command) : overKafka(command);
  }

  return async (command) => {
    const name = randomUUID();
    note({ name, ...command, sentMs: now() });
    const outcome = await send(command);
    note({ name, ...outcome, ...(outcome.status === 'acked' && { ackedMs: now() }) });
    if (outcome.error) onError?.();
    return outcome.status === 'acked';
  };
}

/** A refused command is a mistake in the workload, which would otherwise pass for an outage and test nothing. */
function describe(error) {
  if (error.code === 'invalid-input') throw error;
  return error.message;
}

/** Resolves with what the log must say of Ripen's answer, if anything. A `reschedule` or an `erase` names one id. */
async function issue(ripen, command, options) {
  const { op, ids, dueMs } = command;
  if (op === 'reschedule') return { moved: await ripen.reschedule(ids[0], { dueAt: dueMs }) };
  if (op !== 'erase') return void (await issuePlainly(ripen, command, options));
  await ripen.erase(ids[0]);
  const story = await ripen.get(ids[0]).catch(() => undefined);
  return { kept: story?.payloadBytes?.length > 0 };
}

async function issuePlainly(ripen, command, options) {
  const { op, ids, tag, sweep } = command;
  if (tag) return ripen.cancel({ tag }, options);
  if (sweep) return ripen.cancel({ kind: sweep.kind, scheduledFrom: sweep.fromMs, scheduledTo: sweep.toMs }, options);
  if (op === 'schedule') {
    const reminders = ids.map((id) => reminderOf(id, command));
    return ripen.scheduleMany(reminders, options);
  }
  const one = (id) => (op === 'cancel' ? ripen.cancel(id, options) : ripen.replace(reminderOf(id, command), options));
  if (!options) return Promise.all(ids.map(one));
  for (const id of ids) await one(id);
}

function reminderOf(id, command) {
  const { kind, version, dueMs, delayMs, series, tags, lane, expiresAfterMs, target, orderKey, keepFirst } = command;
  const reminder = { id, kind, payload: { version }, tags, lane, orderKey, ...(keepFirst && { keepFirst }) };
  // Only reminders of one handler share a transaction.
  if (UNRULY[kind] && !UNRULY[kind].ownHandler)
    Object.assign(reminder, { kind: 'single', payload: { version, as: kind } });
  // A record on a target topic does not say when it was due, so its payload does.
  if (target) Object.assign(reminder, { target, payload: { version, dueMs } });
  if (expiresAfterMs) reminder.expiresAfter = `${expiresAfterMs}ms`;
  if (!series) return delayMs === undefined ? { ...reminder, dueAt: dueMs } : { ...reminder, delay: `${delayMs}ms` };
  const { startMs, everyMs, count } = series;
  const until = startMs + (count - 0.5) * everyMs;
  return { ...reminder, repeat: { every: `${everyMs}ms`, startAt: startMs, until, missed: 'all' } };
}
