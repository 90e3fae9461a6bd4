/** A worker that knows Ripen only by its HTTP API, and turns to another `serve` when one does not answer. */
import { setTimeout as sleep } from 'node:timers/promises';
import { PULL_GROUP as group } from '../checker/audiences.mjs';
import { openJournal } from '../journal.mjs';
import { trueNow as now } from './skew.mjs';

const ANSWER_WITHIN_MS = 4000;
// What it gets this soon after the due time is snoozed, once.
const SNOOZE_MS = 3500;

/** Resolves once `signal` has aborted and the request in hand has ended. */
export async function pullUntil(signal, { ports, dir }) {
  const noteCall = openJournal(dir, 'calls');
  const noteSnooze = openJournal(dir, 'snoozes');
  let turn = 0;

  /** Each of the three requests is safe to repeat. Resolves with no items if the worker stops first. */
  async function ask(method, path, body) {
    for (; !signal.aborted; await sleep(100)) {
      const response = await fetch(`http://127.0.0.1:${ports[turn % ports.length]}/v1/groups/${group}${path}`, {
        method,
        headers: { 'content-type': 'application/json', authorization: `Bearer ${process.env.RIPEN_HTTP_TOKEN}` },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
      }).catch(() => undefined);
      const answer = await response?.json().catch(() => undefined);
      if (answer && response.ok) return answer;
      if (answer && response.status < 429) throw new Error(`${path} was refused: ${JSON.stringify(answer)}`);
      turn++;
    }
    return { items: [] };
  }

  function outcomeOf({ id, dueAt, attempt }) {
    if (now() < Date.parse(dueAt) + SNOOZE_MS) return { outcome: 'snooze', delay: `${SNOOZE_MS}ms` };
    return attempt === 1 && id.endsWith('1') ? { outcome: 'retry', error: 'flaky' } : { outcome: 'done' };
  }

  await ask('PUT', '', { kinds: ['pulled'], from: 'oldest', retry: Array(10).fill('300ms') });
  while (!signal.aborted) {
    const askedMs = now();
    const { items } = await ask('POST', '/receive', { max: 20, wait: '1s', lease: '4s' });
    if (items.length === 0) continue;
    const atMs = now();
    for (const { id, payload, dueAt, idempotencyKey: key } of items) {
      noteCall({ group, id, version: payload.version, dueMs: Date.parse(dueAt), askedMs, atMs, key });
    }
    const outcomes = items.map((item) => ({ receipt: item.receipt, ...outcomeOf(item) }));
    const settled = await ask('POST', '/settle', { items: outcomes });
    for (const [index, { held }] of settled.items.entries()) {
      if (!held || outcomes[index].outcome !== 'snooze') continue;
      noteSnooze({ group, id: items[index].id, ackedMs: now(), untilMs: atMs + SNOOZE_MS });
    }
  }
}
