/** How long delivery took to catch up after each fault. */

/** Every reminder due by the end of a fault must be delivered within this much fault-free time. */
export const RECOVERY_BOUND_MS = 30_000;
// So that even a fault of an instant is judged by some reminders.
const AFTERMATH_MS = 1000;

/**
 * `deliveries` are `{ owedMs, atMs }`: when each was both acknowledged and due, and when it took effect. A fault's
 * recovery is the longest wait, after its end, of a reminder that came due during it or in the following second.
 * Time in which another fault was active is not counted, unless that one is `harmless`. It is null if no such reminder
 * was ever delivered.
 */
export function recoveries(faults, deliveries) {
  const outages = merge(faults.filter(({ harmless }) => !harmless));
  const calmBetween = (fromMs, toMs) =>
    outages.reduce(
      (calmMs, { startMs, endMs }) => calmMs - Math.max(Math.min(endMs, toMs) - Math.max(startMs, fromMs), 0),
      Math.max(toMs - fromMs, 0),
    );
  return faults.map((fault) => {
    let recoveryMs = null;
    for (const { owedMs, atMs } of deliveries) {
      if (owedMs < fault.startMs || owedMs > fault.endMs + AFTERMATH_MS) continue;
      recoveryMs = Math.max(recoveryMs ?? 0, calmBetween(Math.max(owedMs, fault.endMs), atMs));
    }
    return { ...fault, recoveryMs };
  });
}

function merge(faults) {
  const outages = [];
  for (const { startMs, endMs } of faults.toSorted((a, b) => a.startMs - b.startMs)) {
    const last = outages.at(-1);
    if (last && startMs <= last.endMs) last.endMs = Math.max(last.endMs, endMs);
    else outages.push({ startMs, endMs });
  }
  return outages;
}
