import { expect, test } from 'vitest';
import { Traffic } from '../../src/processors/traffic.js';
import { countLedgerInserts } from '../../src/store/delivery/ledger.js';
import { install } from '../support/installation.js';

const ROWS = 20_000;

test('a group that drains is a burst, though no topic grows, until it has been quiet for a while', async () => {
  const ns = await install({ partitions: 1 });
  const runtime = await ns.connections.runtime();
  let nowMs = 0;
  const clock = { ...runtime.clock, now: () => nowMs };
  const traffic = new Traffic({ ...runtime, clock, signal: new AbortController().signal });
  const isBurstAt = (ms) => {
    nowMs = ms;
    return traffic.isBurst();
  };
  await isBurstAt(0);
  expect(await isBurstAt(2000)).toBe(false);

  await ns.sql(`insert into {ns}.ledger
    (occurrence, due_ms, recorded_at, group_no, attempts, rerun, id, generation, command_id, kind, outcome)
    select 0, 0, now(), 1, 1, 0, n, '', '', 'k', 'delivered' from generate_series(1, ${ROWS}) n`);
  // A connection reports its counts after a later statement.
  const reported = () => ns.sql('select').then(() => countLedgerInserts(runtime.db));
  await expect.poll(reported, { timeout: 30_000 }).toBe(ROWS);

  expect(await isBurstAt(3000)).toBe(true);
  expect(await isBurstAt(3500)).toBe(true);
  expect(await isBurstAt(4500)).toBe(false);
});
