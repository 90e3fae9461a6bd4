/** The feed against a log in memory, where any number of transactions and owners cost nothing. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readBookmark } from '../../../src/core/flow/bookmark.js';
import { makePosition, positionMs } from '../../../src/core/flow/position.js';
import { CommandFeed } from '../../../src/processors/router/command-feed.js';

const START_MS = 1_800_000_000_000;
const [SMALL, LARGE] = [Buffer.alloc(10), Buffer.alloc(300_000)];

const logOf = (entries) =>
  entries.map(({ at = 0, ...entry }, offset) => {
    return { key: null, value: SMALL, headers: [], offset, timestamp: START_MS + at, ...entry };
  });
const commandAt = (atMs, { offset, timestamp }, writtenMs = timestamp) => ({
  commandId: makePosition(writtenMs, 0, offset, 0).toString('hex'),
  position: makePosition(atMs, 0, offset, 0).toString('hex'),
});

const clock = { now: () => START_MS + 86_400_000 };
const noRestamps = { rows: async () => [{ restamps: [], passed: null, latestStampMs: null }] };

function partitionWith(log) {
  const state = { log, logStart: 0, committed: { offset: 0, metadata: '' }, applied: [], errors: [], vouchedMs: 0 };
  const slice = (offset, count) => {
    const from = Math.max(offset, state.logStart);
    const records = state.log.slice(from, from + count);
    return { records, from: offset, nextOffset: from + records.length, logStart: state.logStart, appendTime: true };
  };
  const rt = {
    signal: new AbortController().signal,
    log: { error: (_fields, message) => state.errors.push(message) },
    clock,
    db: { ...noRestamps, run: async () => {}, transaction: async () => {} },
    kafka: { read: async ({ offset }) => slice(offset, 7) },
    wire: { decodeCommands: async (_record, { position }) => [{ commandId: position }] },
  };

  function newOwner() {
    const feed = new CommandFeed(rt);
    const start = { ...state.committed, offset: readBookmark(state.committed).readTo };
    const commit = (offset, metadata) => {
      expect(metadata.length).toBeLessThan(4000);
      state.committed = { offset, metadata };
    };
    const claim = { topic: 'schedule', partition: 0, start, revoked: rt.signal, commit };
    const owner = {
      offset: start.offset,
      async read(count = Infinity) {
        const batch = { ...slice(owner.offset, count), claim };
        owner.offset = batch.nextOffset;
        for await (const chunk of feed.chunks([batch])) {
          for (const { command, position } of chunk.placed) {
            if (positionMs(position) < state.vouchedMs) expect.fail('a position fell behind the progress');
            state.applied.push({ commandId: command.commandId.toString('hex'), position: position.toString('hex') });
          }
          state.vouchedMs = Math.max(state.vouchedMs, chunk.progress.get(claim).atMs);
          feed.commit(chunk);
        }
      },
    };
    return owner;
  }
  return Object.assign(state, { newOwner });
}

/** What one reader with endless memory would apply. */
function expectedOf(log) {
  const open = new Map();
  const applied = [];
  let atMs = 0;
  for (const record of log) {
    const { producerId, ends, timestamp } = record;
    atMs = Math.max(atMs, timestamp);
    const members = open.get(producerId) ?? [];
    const writtenMs = Math.max(members.at(-1)?.timestamp ?? atMs, timestamp);
    if (!producerId) applied.push(commandAt(atMs, record, atMs));
    else if (!ends) open.set(producerId, [...members, { ...record, timestamp: writtenMs }]);
    else open.delete(producerId);
    if (ends === 'commit') applied.push(...members.map((one) => commandAt(Math.max(atMs - 200, one.timestamp), one)));
  }
  return { applied, oldestOpen: [...open.values()][0]?.[0].offset };
}

test.for([4, 150])('with %i producers, each command counts once, wherever owners change', async (producers) => {
  const entry = fc.record({
    sort: fc.constantFrom('plain', 'member', 'member', 'member', 'commit', 'abort'),
    producer: fc.noBias(fc.nat(producers - 1)),
    value: fc.constantFrom(SMALL, SMALL, SMALL, LARGE),
    stepMs: fc.integer({ min: -20, max: 50 }),
  });
  const turn = fc.record({ count: fc.integer({ min: 1, max: 60 }), isNewOwner: fc.boolean() });
  let overflows = 0;
  const check = async (entries, turns) => {
    let at = 0;
    const log = logOf(
      entries.map(({ sort, producer, value, stepMs }) => {
        at += stepMs;
        if (sort === 'plain') return { at, value };
        return {
          at,
          value,
          producerId: String(2n ** 62n + BigInt(producer)),
          ends: sort === 'member' ? undefined : sort,
        };
      }),
    );
    const partition = partitionWith(log);
    let owner = partition.newOwner();
    for (const { count, isNewOwner } of turns) {
      await owner.read(count);
      const { readTo, appliedTo } = readBookmark(partition.committed);
      if (isNewOwner && readTo < appliedTo) overflows++;
      if (isNewOwner) owner = partition.newOwner();
    }
    await owner.read();
    const { applied, oldestOpen } = expectedOf(log);
    expect(partition.applied).toEqual(applied);
    expect(partition.committed.offset).toBe(oldestOpen ?? log.length);
  };
  const arrays = [fc.array(entry, { minLength: 400, maxLength: 500 }), fc.array(turn, { minLength: 15 })];
  await fc.assert(fc.asyncProperty(...arrays, check), { seed: 1, numRuns: 20 });
  expect(overflows > 0).toBe(producers > 50);
});

test('the deleted records of a transaction raise an alarm, and do not hold the offset', async () => {
  const log = logOf([{ producerId: '1' }, { producerId: '1' }, { producerId: '1', ends: 'commit' }, {}]);
  for (const [logStart, lost, left] of [
    [1, /^offsets 0 to 0 /, [log[1], log[3]]],
    [3, /^offsets 0 to 1 /, [log[3]]],
  ]) {
    const partition = partitionWith(log);
    await partition.newOwner().read(2);
    partition.logStart = logStart;
    await partition.newOwner().read();
    expect(partition.errors).toEqual([expect.stringMatching(lost)]);
    expect(partition.applied).toEqual(left.map((record) => commandAt(START_MS, record)));
    expect(partition.committed.offset).toBe(4);
  }
});

test('a log that starts again is read whole, and the transactions of the old one are forgotten', async () => {
  const partition = partitionWith(logOf([{ producerId: '1' }, { producerId: '1' }, { producerId: '1' }]));
  await partition.newOwner().read();
  const owner = partition.newOwner();
  partition.log = logOf([{}, { producerId: '1', ends: 'commit' }]);
  owner.offset = 0;
  await owner.read();
  expect(partition.applied).toEqual([commandAt(START_MS, partition.log[0])]);
  expect(partition.committed.offset).toBe(2);
});

test('a record sent when a commit is acknowledged comes after the transaction, even if it is appended first', async () => {
  const log = logOf([{ producerId: '1' }, { at: 5000 }, { at: 5080, producerId: '1', ends: 'commit' }]);
  const partition = partitionWith(log);
  await partition.newOwner().read();
  const [outside, inside] = partition.applied;
  expect(inside.position < outside.position).toBe(true);
});

test.each([
  ['nothing', 1],
  ['commands', 3],
])('a reader that takes %s of 12 MB has %i chunks', async (share, count) => {
  const rt = {
    signal: new AbortController().signal,
    clock,
    db: noRestamps,
    wire: { decodeCommands: async () => [{}] },
  };
  const claim = { topic: 'schedule', partition: 0, start: { offset: 0, metadata: '' }, revoked: rt.signal };
  const records = logOf(Array(40).fill({ value: LARGE }));
  const batch = { claim, records, from: 0, nextOffset: 40, logStart: 0, appendTime: true };
  const chunks = [];
  for await (const chunk of new CommandFeed(rt, () => share).chunks([batch])) chunks.push(chunk);
  expect(chunks).toHaveLength(count);
  expect(chunks.at(-1).progress.get(claim).nextOffset).toBe(40);
});
