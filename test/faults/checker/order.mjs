/**
 * Judges order by key. A reminder that was acknowledged with a second's notice must have taken effect before any later
 * one of its key is begun, in each group. The workload gives each ordered id one command, with an absolute due time.
 */
import { ROUNDING_MS } from './promises.mjs';

const NOTICE_MS = 1000;

export const isTimely = ({ status, ackedMs, dueMs }) => status === 'acked' && ackedMs <= dueMs - NOTICE_MS;

/** Yields a violation for each reminder that was overtaken. `histories` has each id's `commands` and `byGroup`. */
export function* judgeOrder(histories, groups) {
  const keys = new Map();
  for (const [id, history] of histories) {
    const put = history.commands.find(({ orderKey }) => orderKey !== undefined);
    if (put) keys.set(put.orderKey, [...(keys.get(put.orderKey) ?? []), { id, history, put }]);
  }
  for (const reminders of keys.values()) {
    for (const group of groups) {
      for (const { id, history, put } of reminders.filter(({ put }) => isTimely(put))) {
        const doneMs = history.byGroup[group]?.effects[0]?.atMs;
        const isAhead = (other) => other.put.dueMs > put.dueMs && begunMs(other.history.byGroup[group]) < doneMs;
        const ahead = reminders.find(isAhead);
        if (ahead) yield { rule: 'order', message: `was overtaken by ${ahead.id}`, id, group, history };
      }
    }
  }
}

function begunMs({ effects = [], calls = [] } = {}) {
  return Math.min(...effects.map(({ atMs }) => atMs), ...calls.map(({ atMs }) => atMs + ROUNDING_MS));
}
