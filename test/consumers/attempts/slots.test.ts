import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Slots } from '../../../src/consumers/attempts/slots.js';
import { numbered } from '../../flow/support.js';
import { install, until } from '../../support/installation.js';

describe('the slots', () => {
  beforeEach(() => vi.useFakeTimers());
  afterEach(() => vi.restoreAllMocks().useRealTimers());

  const works = (kind, count) => numbered(kind, count).map((id) => ({ delivery: { id, kind } }));
  function callsOf(ms) {
    const begun = [];
    const call = ({ delivery }) => begun.push(delivery.id) && new Promise((resolve) => setTimeout(resolve, ms));
    return { begun, call };
  }

  test('calls begin in turn, and none after the time is up', async () => {
    const slots = new Slots({ concurrency: 2, perKind: 2 });
    const { begun, call } = callsOf(100);
    const ended = vi.fn();
    void slots.begin(works('a', 3), 250, call);
    void slots.begin(works('b', 9), 250, call).then(ended);
    await vi.advanceTimersByTimeAsync(250);
    expect(ended).toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1000);
    expect(begun).toEqual([...numbered('a', 3), ...numbered('b', 3)]);
  });

  test('none begins late even if no timer can fire', async () => {
    const slots = new Slots({ concurrency: 1, perKind: 1 });
    let nowMs = 0;
    vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
    const call = vi.fn(async () => (nowMs += 60));
    await slots.begin(works('a', 5), 100, call);
    expect(call).toHaveBeenCalledTimes(2);
  });

  test('there is room for what the pace would begin, and for none behind calls that hang', async () => {
    const slots = new Slots({ concurrency: 4, perKind: 3 });
    void slots.begin(works('a', 1), 100, callsOf(50).call);
    await vi.advanceTimersByTimeAsync(50);
    expect([slots.room('a', 0), slots.room('a', 200)]).toEqual([3, 15]);
    void slots.begin(works('a', 3), 100, callsOf(60_000).call);
    await vi.advanceTimersByTimeAsync(1000);
    expect([slots.room('a', 200), slots.room('b', 0)]).toEqual([0, 1]);
  });
});

test('calls that end at once leave no pending row, and those that hang get a leased one', async ({
  onTestFinished,
}) => {
  const t = await install({ partitions: 1, tiers: ['5s'] });
  await t.serve();
  await t.sql(`create table {ns}.were_pending (id text);
    create function {ns}.note() returns trigger language plpgsql as
      'begin insert into {ns}.were_pending values (new.id); return new; end';
    create trigger note before insert on {ns}.pending for each row execute function {ns}.note()`);
  const calls = [];
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onTestFinished(() => open());
  const run = ({ id, attempt }) => id.startsWith('hung') && calls.push(`${id} ${attempt}`) && opened;
  await t.ripen.consume({ group: 'g', handlers: { default: { run, concurrency: 4 } } });
  await t.ripen.scheduleMany(numbered('quick', 200).map((id) => ({ id, delay: '0s' })));
  await t.settled(200);
  // On a busy machine a slice can miss its deadline, but not the first call of it.
  expect((await t.sql('select from {ns}.were_pending')).length).toBeLessThan(200);

  await t.ripen.scheduleMany(numbered('hung', 30).map((id) => ({ id, delay: '0s' })));
  const rows = 'select lease is not null as leased, attempts, count(*)::int from {ns}.pending group by 1, 2 order by 1';
  await until(async () =>
    expect(await t.sql(rows)).toEqual([
      { leased: false, attempts: 0, count: 26 },
      { leased: true, attempts: 1, count: 4 },
    ]),
  );
  expect(calls).toHaveLength(4);

  open();
  expect((await t.settled(230)).filter(({ attempts }) => attempts !== 1)).toEqual([]);
  expect(calls.sort()).toEqual(numbered('hung', 30).map((id) => `${id} 1`));
});
