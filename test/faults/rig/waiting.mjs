import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats `attempt` until it gives something truthy. A rejection counts as not yet. */
export async function until(what, attempt, patienceMs = 120_000) {
  const deadlineMs = Date.now() + patienceMs;
  for (let cause; ; await sleep(200)) {
    try {
      const result = await attempt();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadlineMs) throw new Error(`waited ${patienceMs / 1000} s for ${what}`, { cause });
  }
}
