/** Upgrades each release to this checkout under load, in the order that docs/deploying.md gives. */
import { hash } from 'node:crypto';
import { beforeAll, test } from 'vitest';
import { check, explain } from '../faults/checker/index.mjs';
import { openTransaction } from '../support/kafka-transactions.js';
import { servers } from '../support/servers.js';
import { GROUPS, type Installation, LIVE, openInstallation, PAUSED, SNOOZE_MS, until } from './installation.js';
import { HORIZON_MS, type Send, startLoad } from './load.js';
import { type Release, released, thisCheckout, type Version } from './releases.js';
import {
  cancel,
  changeAsIn02,
  DAY_MS,
  isSort,
  ofEachKind,
  put,
  sortedIds,
  storeAsIn01,
  storeAsIn02,
  untilOutcome,
} from './stored.js';

/** What becomes of the old `serve` and consumer. Unless they are stopped, they are there until the end. */
type Fate = 'stopped first' | 'left running' | 'frozen and woken';

const CASES: [Version, Fate, string][] = [
  ['0.1', 'stopped first', ''],
  ['0.1', 'frozen and woken', servers.registryUrl],
  ['0.2', 'left running', servers.registryUrl],
  ['0.2', 'frozen and woken', ''],
];
/** The sorts whose delivery in the live group is left to the new release. */
const CROSSING = {
  '0.1': ['retrying', 'retrying_replaced', 'dead', 'passed_over', 'near', 'parked', 'replaced', 'series', 'open'],
  '0.2': ['set_aside', 'held', 'in_line', 'ordered', 'snoozed', 'moved_sooner', 'moved_later', 'outbox'],
};

const next = thisCheckout();
const releases = {} as Record<Version, Release>;
beforeAll(async () => {
  for (const [version] of CASES) releases[version] = await released(version);
}, 600_000);

test.concurrent.for(CASES)(
  'an upgrade from %s under load loses and repeats nothing, with the old processes %s',
  { timeout: 400_000 },
  async ([version, fate, registryUrl], context) => {
    const { expect } = context;
    const old = releases[version];
    const is02 = version === '0.2';
    const t = await openInstallation(context, registryUrl);

    // The old release stores one of everything.
    await t.cli(old, `setup --partitions 2 --tiers 5s,10s --horizon ${HORIZON_MS}ms`);
    const [oldProducer, ...oldProcesses] = await Promise.all([t.producer(old), t.serve(old), t.consumer(old)]);
    const series = { startMs: Date.now() + 2000, everyMs: 3000, count: 1000 };
    const [{ dueMs: firedMs }, stored] = await Promise.all([
      storeAsIn01(t, old, oldProducer.send, series),
      is02 && storeAsIn02(t, old, oldProducer.send),
    ]);
    const distant = await until(async () => {
      const listed = await listDistant(t, old);
      expect(sortedIds(listed)).toEqual(ofEachKind('distant').sort());
      return listed;
    });
    const letters = await t.cli(old, 'dead list --all');
    const deadSorts = ['dead', 'dead_cancelled', ...(is02 ? ['held'] : [])];
    expect(sortedIds(letters)).toEqual(deadSorts.flatMap(ofEachKind).sort());

    // Old producers send throughout, one of them through the outbox of a service that stays open.
    const busyService = is02 ? await t.addService(old, 'busy') : undefined;
    const oldService = busyService ? await t.producer(old, busyService) : undefined;
    const throughOutbox: Send = (command) => oldService.send({ ...command, tx: { holdMs: 0 } });
    const oldLoads = [startLoad(oldProducer.send, 'old', is02)];
    if (oldService) oldLoads.push(startLoad(throughOutbox, 'service', false));
    const goOnFor = (rounds: number) => Promise.all(oldLoads.map((load) => load.goOnFor(rounds)));
    await Promise.all([goOnFor(5), is02 && changeAsIn02(oldProducer.send)]);
    const commitOpen = await openAcross(t);
    const before = await t.evidence();

    const signalOld = (signal: NodeJS.Signals) => {
      if (fate === 'frozen and woken') for (const { child } of oldProcesses) child.kill(signal);
    };
    if (fate === 'stopped first') await Promise.all(oldProcesses.map(({ stop }) => stop()));
    for (const { retire } of oldProcesses) retire();
    signalOld('SIGSTOP');
    await t.cli(next, 'setup');
    const upgradedMs = Date.now();
    if (is02) for (const url of [stored.service, busyService]) await t.cli(next, `setup --service-database-url ${url}`);

    // The old ones wake while they are alone, and again once the new ones deliver.
    signalOld('SIGCONT');
    await goOnFor(5);
    signalOld('SIGSTOP');
    expect(await t.cli(next, 'dead list --all')).toMatchObject(letters);
    const [newProducer, ...newProcesses] = await Promise.all([
      t.producer(next, is02 ? stored.service : undefined),
      t.serve(next),
      t.consumer(next),
    ]);
    await commitOpen();
    await put(newProducer.send, 'first', { dueMs: Date.now() });
    await untilOutcome(t, 'first', 'delivered');
    signalOld('SIGCONT');
    const newLoad = startLoad(newProducer.send, 'new', true);
    await Promise.all([goOnFor(5), newLoad.goOnFor(4)]);
    await Promise.all([...oldLoads, newLoad].map((load) => load.stop()));
    await Promise.all([oldProducer.stop(), oldService?.stop()]);

    // The new release takes up what the old one left.
    await put(newProducer.send, 'fired', { dueMs: firedMs });
    expect(await listDistant(t, next)).toEqual(distant);
    await t.cli(next, `resume --group ${PAUSED}`);
    if (is02) await t.cli(next, `resume --group ${LIVE} --kind crowded`);
    await t.cli(next, 'dead redrive --execute');
    await t.cli(next, 'retry --execute');
    for (const sort of ['retrying', 'retrying_replaced', 'dead']) await untilOutcome(t, sort, 'delivered');
    for (const sort of ['retrying_cancelled', 'dead_cancelled']) await untilOutcome(t, sort, 'cancelled');
    if (is02) await untilOutcome(t, 'erased_unread', 'cancelled', PAUSED);

    // The checker excuses the gaps of a series that was cancelled, so they are looked for first.
    const occurrences = Math.floor((Date.now() - series.startMs) / series.everyMs) + 1;
    await until(async () => {
      const { commands, effects } = await t.evidence();
      const declaredMs = Math.max(...commands.flatMap((command) => (command.series ? command.ackedMs : [])));
      const skipped = Math.max(Math.ceil((declaredMs - series.startMs) / series.everyMs), 0);
      const dueOf = (index: number) => series.startMs + index * series.everyMs;
      const isOwed = ({ dueMs }) => dueMs >= dueOf(skipped) && dueMs <= dueOf(occurrences);
      const owed = (occurrences + 1 - skipped) * ofEachKind('series').length * GROUPS.length;
      expect(effects.filter(isSort('series')).filter(isOwed).length).toBe(owed);
    });
    await cancel(newProducer.send, 'series');
    // The checker takes whatever has not been delivered for lost.
    await cancel(newProducer.send, 'distant');

    // Due after all the others, so that a cancel has had its chance to fail.
    await put(newProducer.send, 'last', { dueMs: lastDueMs((await t.evidence()).commands) });
    await untilOutcome(t, 'last', 'delivered');
    const judge = (evidence) =>
      explain(check({ ...evidence, dead: [], malformed: [], alarms: [], faults: [] }).violations);
    await until(async () => expect(judge(await t.evidence())).toBe(''));
    expect(await listDistant(t, next)).toEqual([]);
    expect(await t.cli(next, 'dead list --all')).toEqual([]);
    expect((await t.cli(next, 'lag'))[0]).toMatchObject({ alarms: [], unhandled: [] });
    await Promise.all([newProducer, ...newProcesses].map(({ stop }) => stop()));
    const after = await t.evidence();
    expect(judge(after)).toBe('');

    // Each sort did cross the upgrade, and the old processes took no effect after it.
    const sentEarlier = new Set(after.commands.flatMap(({ ids = [], sentMs }) => (sentMs < upgradedMs ? ids : [])));
    const late = after.effects.filter(({ atMs }) => atMs > upgradedMs);
    const crossed = late.filter(({ id, group }) => sentEarlier.has(id) && group === LIVE);
    const sorts = [...CROSSING['0.1'], ...(is02 ? CROSSING['0.2'] : [])];
    expect(sorts.filter((sort) => !crossed.some(isSort(sort)))).toEqual([]);
    expect(late.filter(({ release }) => release === 'old')).toEqual([]);

    // The keys in the view are as they were, and are those that handlers of either release were given.
    const nameOf = ({ group, id, dueMs, key }) => `${group} ${id} ${dueMs} ${key}`;
    const keyed = new Set(after.ledger.map(nameOf));
    expect([...before.ledger, ...after.calls].filter((row) => !keyed.has(nameOf(row)))).toEqual([]);
    const changed = new Set(after.commands.flatMap(({ op, ids, series }) => (op === 'replace' || series ? ids : [])));
    expect(after.ledger.filter(({ id, key }) => !changed.has(id) && key !== firstKeyOf(id))).toEqual([]);

    const callsOf = (id: string) =>
      after.calls.filter((call) => call.id === id && call.group === LIVE).sort((a, b) => a.atMs - b.atMs);
    const outside = (sort: string) => ofEachKind(sort).filter((id) => id.includes('outside'));
    for (const id of ['retrying', 'retrying_replaced', 'dead'].flatMap(outside)) {
      expect(new Set(callsOf(id).map(({ release }) => release)), id).toEqual(new Set(['old', 'new']));
    }
    for (const id of is02 ? outside('snoozed') : []) {
      const [snoozed, woken] = callsOf(id).slice(-2);
      expect(woken.atMs - snoozed.atMs, id).toBeGreaterThan(SNOOZE_MS / 2);
    }
  },
);

async function listDistant(t: Installation, release: Release) {
  const listed = await t.cli(release, `list --all --due-from ${new Date(Date.now() + DAY_MS).toISOString()}`);
  return listed.map(({ id, kind, dueAt }) => ({ id, kind, dueAt })).sort((a, b) => a.id.localeCompare(b.id));
}

/** Schedules in a Kafka transaction. Resolves with the function that commits it. */
async function openAcross({ namespace, noteCommand }: Installation) {
  const command = { name: 'open', op: 'schedule', ids: ['open-'], version: 1, kind: 'single', dueMs: Date.now() };
  const headers = { 'ripen-due-at': String(command.dueMs), 'ripen-kind': command.kind };
  noteCommand({ ...command, sentMs: Date.now() });
  const open = await openTransaction(`${namespace}.schedule`, [{ key: 'open-', value: '{"version":1}', headers }]);
  return () => open.commit().then(() => noteCommand({ name: command.name, status: 'acked', ackedMs: Date.now() }));
}

/** Every release gives this key to an id's first use: a hash of it, behind 28 bytes for generation, occurrence and rerun. */
const firstKeyOf = (id: string) => hash('sha256', Buffer.concat([Buffer.alloc(28), Buffer.from(id)])).slice(0, 32);

/** Of what is not distant. */
function lastDueMs(commands: { delayMs?: number; dueMs?: number; ackedMs: number }[]): number {
  const times = commands.map(({ ackedMs, delayMs = 0, dueMs }) => dueMs ?? ackedMs + delayMs);
  return Math.max(...times.filter((ms) => ms < Date.now() + DAY_MS));
}
