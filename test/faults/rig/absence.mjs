/**
 * Every consumer stops while reminders fall due. Some are cancelled after their release, and must then get no attempt.
 * A slow kind's backlog outlasts the consumers' return, and `lag` must go on counting from its due time.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from './waiting.mjs';

const KINDS = ['batch', 'single', 'outside'];
// At least 12 s of work for two processes.
const SLOW_BACKLOG = 240;
const LEAST_ABSENCE_MS = 8000;

const numbered = (name, count) => Array.from({ length: count }, (_, index) => `away-${name}:${index}`);

export async function cancelWhileAway({ consumers, send, reports, noteFault }) {
  const startMs = Date.now();
  await Promise.all(consumers.map((consumer) => consumer.stop()));
  const dueMs = Date.now();
  const sent = (command) => until('a command', () => send(command));
  const put = (kind, count) => sent({ op: 'schedule', ids: numbered(kind, count), version: 1, kind, dueMs });
  await Promise.all([put('slow', SLOW_BACKLOG), ...KINDS.map((kind) => put(kind, 8))]);
  // Release has had a whole report's time since it could first fire them.
  await untilApplied(reports, await untilApplied(reports, Date.now()));
  await sent({ op: 'cancel', ids: KINDS.flatMap((kind) => numbered(kind, 4)), isBeforeAttempts: true });
  await untilApplied(reports, Date.now());
  await sleep(Math.max(dueMs + LEAST_ABSENCE_MS - Date.now(), 0));
  await Promise.all(consumers.map((consumer) => consumer.start()));
  noteFault({ kind: 'stop-all-consumers', startMs, endMs: Date.now() });
}

/** Resolves with the time of a report whose watermarks have all passed `ms`. */
async function untilApplied(reports, ms) {
  const hasPassed = ({ atMs, watermarks }) => watermarks.every(({ behindMs }) => atMs - behindMs > ms);
  return (await until('the watermark', () => reports().slice(-1).find(hasPassed))).atMs;
}
