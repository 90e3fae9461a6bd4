/**
 * Judges what `ripen lag` said against what was waiting as it spoke. A reminder waits from when it was both due and
 * acknowledged until its first attempt, wherever it is meanwhile.
 *
 * A report takes time to read, and a reminder may move on during that. So one counts as waiting only if it still was at
 * the next report, and a report may understate by the time between the two.
 */

// A process may have leased a reminder, which begins the attempt, and be blocked for this long before it calls.
const LONGEST_BLOCK_MS = 5500;
const WAKES_WITHIN_MS = 1000;

/**
 * `reports` are those of `ripen lag --json`, oldest first. `waits` are `{ id, group, put, owedMs, begunMs }`, and have the
 * `unhandledKind` if they came due before any group had a handler for it. Returns the violations, and how many reports
 * were made while something was `late` or `owed`.
 */
export function judgeVerdicts(reports, waits, faults) {
  const violations = [];
  const tested = { late: 0, owed: 0 };
  for (const [index, report] of reports.slice(0, -1).entries()) {
    const { atMs, maxMs, verdict, unhandled } = report;
    const nextMs = reports[index + 1].atMs;
    const leastMs = ({ owedMs }) => atMs - owedMs - (nextMs - atMs);
    const stalls = faults.filter(({ harmless, startMs }) => !harmless && startMs <= nextMs);
    const calledByMs = Math.max(nextMs, atMs + LONGEST_BLOCK_MS, ...stalls.map(({ endMs }) => endMs + WAKES_WITHIN_MS));
    const leasing = report.groups.filter(({ longestAttempt }) => longestAttempt).map(({ name }) => name);
    const isWaiting = ({ group, begunMs }) => begunMs > (leasing.includes(group) ? calledByMs : nextMs);
    const waiting = waits.filter((wait) => isWaiting(wait) && leastMs(wait) > 0);
    const overLimit = waiting.filter((wait) => leastMs(wait) > maxMs);
    const late = overLimit.filter(({ unhandledKind }) => !unhandledKind);
    const owed = overLimit.filter(({ unhandledKind }) => unhandledKind);
    if (late.length > 0) tested.late++;
    if (owed.length > 0) tested.owed++;

    function note(rule, broken, said) {
      const [oldest] = broken.toSorted((a, b) => a.owedMs - b.owedMs);
      if (!oldest) return;
      const message = `had waited ${atMs - oldest.owedMs} ms at ${atMs}, and lag ${said(oldest)}: ${verdict.summary}`;
      violations.push({ rule, message, id: oldest.id, group: oldest.group });
    }
    // The workload's failures and dead letters keep up a warning, so a warning says nothing about lateness.
    if (verdict.status !== 'critical') {
      note('false-green', late, () => `said ${verdict.status}`);
      const unnamed = owed.filter(({ unhandledKind }) => !unhandled.some(({ kind }) => kind === unhandledKind));
      note('false-green', unnamed, () => 'did not name its kind');
    }
    const understated = waiting.filter((wait) => !wait.unhandledKind && leastMs(wait) > overdueMs(report, wait));
    note('understated', understated, (wait) => `gave ${overdueMs(report, wait)} ms`);
  }
  return { violations, tested };
}

/** The worst figure on the way to a group. The catalog is not on that way. */
function overdueMs({ stages, watermarks, groups, watchers = [] }, { group, put }) {
  const onTheWay = [...stages.filter(({ role }) => role !== 'catalog'), ...groups.filter(({ name }) => name === group)];
  if (put.watched) onTheWay.push(...watchers);
  return Math.max(0, ...onTheWay.map((each) => each.overdueMs), ...watermarks.map(({ behindMs }) => behindMs));
}
