import { performance } from 'node:perf_hooks';
import { afterEach, expect, test, vi } from 'vitest';
import { DatabaseClock } from '../../src/app/database-clock.js';

const HOUR_MS = 3_600_000;
afterEach(() => vi.restoreAllMocks());

async function synced() {
  const world = { elapsedMs: 0, postgresMs: 0, machineMs: 0 };
  vi.spyOn(performance, 'now').mockImplementation(() => world.elapsedMs);
  vi.spyOn(Date, 'now').mockImplementation(() => world.elapsedMs + world.machineMs);
  const clock = new DatabaseClock({ rows: async () => [{ now: world.elapsedMs + world.postgresMs }] }, { warn() {} });
  /** How far ahead the clock is after a reading, `afterMs` later. */
  async function aheadAfter(afterMs, steps = {}) {
    Object.assign(world, steps, { elapsedMs: world.elapsedMs + afterMs });
    await clock.sync();
    return clock.now() - world.elapsedMs;
  }
  await aheadAfter(0);
  return aheadAfter;
}

test.for([HOUR_MS, -HOUR_MS])(
  "a step of Postgres's clock by %i ms is followed only if it lasts",
  async (postgresMs) => {
    const aheadAfter = await synced();
    expect(await aheadAfter(10_000, { postgresMs })).toBe(0);
    expect(await aheadAfter(20_000, { postgresMs: 0 })).toBe(0);
    expect(await aheadAfter(20_000, { postgresMs })).toBe(0);
    expect(await aheadAfter(30_000)).toBe(postgresMs);
    // This machine's date bears the way back out.
    expect(await aheadAfter(1, { postgresMs: 0 })).toBe(0);
  },
);

test('a small change is followed at once, and so is a step that this machine makes too, as after a pause', async () => {
  const aheadAfter = await synced();
  expect(await aheadAfter(1, { postgresMs: 500 })).toBe(500);
  expect(await aheadAfter(1, { postgresMs: HOUR_MS, machineMs: HOUR_MS })).toBe(HOUR_MS);
});
