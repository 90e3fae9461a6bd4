import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Names } from '../../../src/core/names.js';
import { decodeSpans, nothingFetched } from '../../../src/kafka/codec/batch-decoder.js';
import { encodeBatch, recordBytes } from '../../../src/kafka/codec/batch-encoder.js';
import { copiesOf, keptOf } from '../../../src/processors/delay-line/records.js';
import { checkSource, toLine } from '../../../src/processors/delay-line/rules.js';
import { Sightings } from '../../../src/processors/delay-line/sightings.js';

const lineWith = (options = {}) => toLine({ from: 'a', to: 'b', delay: '1h', ...options }, new Names('ripen'));

test.each([
  [{ to: 'a' }, 'would loop'],
  [{ to: 'ripen.schedule' }, "Ripen's own"],
  [{ from: 'a b' }, 'is not a topic name'],
  [{ delay: '90' }, 'has no unit'],
  [{ group: '' }, 'group is empty'],
  [{ accept: ['all'] }, 'is not one of'],
])('%j is refused', (options, message) => {
  expect(() => lineWith(options)).toThrow(message);
});

test('a source that can drop a waiting record is refused, unless that way is accepted', () => {
  const check =
    (policy, ms, bytes = '-1', accept = []) =>
    () =>
      checkSource(lineWith({ accept }), { 'cleanup.policy': policy, 'retention.ms': ms, 'retention.bytes': bytes });
  for (const policy of ['delete', 'compact,delete']) expect(check(policy, '3600000')).toThrow('retention.ms');
  for (const ms of ['-1', '3600001']) expect(check('delete', ms)).not.toThrow();
  expect(check('compact', '1', '1')).toThrow('--accept compaction');
  expect(check('compact', '1', '1', ['compaction'])).not.toThrow();
  expect(check('compact,delete', '-1', '1000', ['compaction'])).toThrow('--accept retention.bytes');
});

test('a sighting is never before the record arrived, nor long after, through a restart too', () => {
  const delayMs = 100_000;
  const looks = fc.array(fc.nat(3), { minLength: 1, maxLength: 1500, size: 'max' });
  const property = fc.property(looks, (arrivals) => {
    const sightings = new Sightings(delayMs);
    const arrivedAt: number[] = [];
    for (const [index, count] of [...arrivals, ...Array(5).fill(0)].entries()) {
      for (let n = 0; n < count; n++) arrivedAt.push(index * 50);
      if (arrivedAt.length > 0) sightings.add(arrivedAt.length, index * 50);
    }
    const note = sightings.toNote();
    const restored = new Sightings(delayMs, note);
    const lateBy = (some) => arrivedAt.map((atMs, offset) => some.firstSeenMs(offset) - atMs);
    expect(note.length).toBeLessThan(3000);
    expect(lateBy(sightings).filter((ms) => ms < 0 || ms > delayMs / 400)).toEqual([]);
    expect(lateBy(restored).filter((ms) => ms < 0 || ms > delayMs / 50)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
  expect(new Sightings(delayMs, 'by another tool 5@1').firstSeenMs(0)).toBe(Infinity);
});

const record = (offset, value, headers = []) => ({
  offset,
  timestamp: 7,
  key: null,
  value: Buffer.from(value),
  headers,
});

/** As a consumer reads them. */
function headersOfCopies(records) {
  const copies = copiesOf(records, 'group', 'f'.repeat(16));
  const batch = encodeBatch(copies, copies.map(recordBytes), { timestampMs: 0, compress: false });
  const fetched = nothingFetched(0, 0);
  decodeSpans([{ from: 0, nextOffset: copies.length, batch }], Infinity, fetched);
  return fetched.records.map(({ headers }) => headers.map(({ value }) => `${value}`));
}

test("copies from an earlier line share a key after the next, and a processor's outputs do not", () => {
  const earlier = ['ripen-idempotency-key', 'ripen-original-timestamp'].map((name) => ({
    name,
    value: Buffer.from('1'),
  }));
  const records = [record(0, 'a', earlier), record(1, 'a', earlier), record(2, 'b', earlier), record(3, 'a')];
  const headers = headersOfCopies(records);
  expect(headers).toEqual(records.map(() => ['7', expect.stringMatching(/^[0-9a-f]{32}$/)]));
  expect(headers.map(([, key]) => headers.findIndex(([, other]) => other === key))).toEqual([0, 0, 2, 3]);
});

test('a key ends in the offset, and each copy has its own timestamp', () => {
  const records = [0, 90, Number.MAX_SAFE_INTEGER].map((offset, timestamp) => ({ ...record(offset, ''), timestamp }));
  expect(headersOfCopies(records)).toEqual([
    ['0', 'ffffffffffffffff0000000000000000'],
    ['1', 'ffffffffffffffff0000000000000090'],
    ['2', 'ffffffffffffffff9007199254740991'],
  ]);
});

test('what is kept while it waits fits its share, and does not pin the fetch', () => {
  const fetch = Buffer.alloc(1 << 20);
  const records = Array.from({ length: 100 }, (_, n) => ({ ...record(n, ''), value: fetch.subarray(0, 10_000) }));
  expect([0, 55_000].map((share) => keptOf(records, share).length)).toEqual([1, 5]);
  expect(keptOf(records, 0)[0].value.buffer).not.toBe(fetch.buffer);
});
