import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { snappyCompress } from 'hysnappy';
import murmur2 from 'kafkajs/src/producer/partitioners/default/murmur2.js';
import Decoder from 'kafkajs/src/protocol/decoder.js';
import Record from 'kafkajs/src/protocol/recordBatch/record/v0/index.js';
import decodeWithKafkajs from 'kafkajs/src/protocol/recordBatch/v0/decoder.js';
import { RecordBatch } from 'kafkajs/src/protocol/recordBatch/v0/index.js';
import { compressFrameSync } from 'lz4-napi';
import { expect, test } from 'vitest';
import { At, Codec } from '../../../src/kafka/codec/batch-layout.js';
import { MAX_BATCH_BYTES } from '../../../src/kafka/codec/compression.js';
import { spread } from '../../../src/kafka/consume/assignment.js';
import { partitionFor } from '../../../src/kafka/produce/partitioner.js';
import { decode, encode, repack, reseal } from '../batches.js';
import { record, texts } from '../fixtures.js';

const SEEDED = { seed: 7, numRuns: 100 };
const bytes = fc.uint8Array({ maxLength: 200, size: 'max' }).map((array) => Buffer.from(array));
const header = fc.record({ name: fc.string({ unit: 'grapheme' }).map((name) => `h${name}`), value: bytes });
const records = fc.array(
  fc.record({
    key: fc.option(fc.oneof(bytes, fc.string({ unit: 'grapheme' }), fc.string({ maxLength: 99, size: 'max' }))),
    value: fc.option(bytes),
    headers: fc.uniqueArray(header, { selector: ({ name }) => name, maxLength: 3 }),
  }),
  { minLength: 1, maxLength: 8 },
);
const headerMap = (headers) => Object.fromEntries(headers.map(({ name, value }) => [name, value]));
const asBytes = (key) => (key === null ? null : Buffer.from(key));

function xerial(body) {
  const blocks = [body.subarray(0, 100), body.subarray(100)].map((block) => snappyCompress(block));
  const length = (block) => Buffer.from(block.length.toString(16).padStart(8, '0'), 'hex');
  const head = Buffer.from('82534e41505059000000000100000001', 'hex');
  return Buffer.concat([head, ...blocks.flatMap((block) => [length(block), block])]);
}

function zstdFrame(blocks, windowDescriptor = 0x38) {
  const framed = blocks.flatMap(({ type, size, body }, index) => {
    const head = Buffer.alloc(3);
    head.writeUIntLE((size << 3) | (type << 1) | Number(index === blocks.length - 1), 0, 3);
    return [head, body];
  });
  return Buffer.concat([Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, windowDescriptor]), ...framed]);
}

const PACKERS = [
  ['none', Codec.none, (body) => body],
  ['gzip', Codec.gzip, (body) => gzipSync(body)],
  ['raw snappy', Codec.snappy, (body) => Buffer.from(snappyCompress(body))],
  ['xerial snappy', Codec.snappy, xerial],
  ['lz4', Codec.lz4, (body) => compressFrameSync(body, { contentChecksum: true, blockChecksums: true })],
  ['zstd', Codec.zstd, (body) => zstdFrame([{ type: 0, size: body.length, body }])],
];
const sample = Array.from({ length: 20 }, (_, index) => record(`value ${index} `.repeat(5)));

test('keys go to the partition that the Java client would choose', () => {
  const key = fc.oneof(fc.string({ size: 'medium' }), fc.string({ unit: 'binary' }), bytes);
  const same = (value, count) => partitionFor(value, count) === (murmur2(value) & 0x7fffffff) % count;
  fc.assert(fc.property(key, fc.integer({ min: 1 }), same), { ...SEEDED, numRuns: 1000 });
});

test('kafkajs decodes what Ripen encodes', async () => {
  const property = fc.asyncProperty(records, async (written) => {
    const read = await decodeWithKafkajs(new Decoder(encode(written)));
    expect(read.records.map(({ key, value, headers }) => [key, value, headers])).toEqual(
      written.map(({ key, value, headers }) => [asBytes(key), value, headerMap(headers)]),
    );
  });
  await fc.assert(property, SEEDED);
});

test('Ripen decodes what kafkajs encodes', async () => {
  const property = fc.asyncProperty(records, fc.integer({ min: -(2 ** 40), max: 2 ** 40 }), async (written, delta) => {
    const encoded = written.map((each, offsetDelta) =>
      Record({ ...each, headers: headerMap(each.headers), offsetDelta, timestampDelta: delta }),
    );
    const batch = await RecordBatch({ records: encoded, lastOffsetDelta: written.length - 1, firstTimestamp: 2 ** 41 });
    expect(decode(batch.buffer).records.map((each) => ({ ...each, key: each.key }))).toEqual(
      written.map((each, offset) => ({ ...each, key: asBytes(each.key), offset, timestamp: 2 ** 41 + delta })),
    );
  });
  await fc.assert(property, SEEDED);
});

test('headers keep their order, repeats, null values and awkward names', () => {
  const headers = ['b', '__proto__', 'b', '1'].map((name, at) => ({ name, value: at ? Buffer.from([at]) : null }));
  expect(decode(encode([{ key: null, value: null, headers }])).records[0].headers).toEqual(headers);
});

test('a batch of 150,000 records is read from any offset', () => {
  const batch = encode(Array(150_000).fill(record('x')), { compress: true, baseOffset: 2 ** 33 });
  const { records: read, nextOffset } = decode(batch, { from: 2 ** 33 + 5 });
  expect([read.length, read[0].offset, nextOffset]).toEqual([149_995, 2 ** 33 + 5, 2 ** 33 + 150_000]);
});

test('a trailing batch that was cut short is left for the next fetch', () => {
  const [whole, next] = [encode([record('a')]), encode([record('b')], { baseOffset: 1 })];
  for (let kept = 0; kept < next.length; kept++) {
    const fetched = decode(Buffer.concat([whole, next.subarray(0, kept)]));
    expect([texts(fetched.records), fetched.nextOffset, fetched.damaged]).toEqual([['a'], 1, false]);
  }
});

test('a bad checksum is doubted first, and then costs only its own batch', () => {
  const bad = encode([record('a'), record('b')]);
  bad.writeInt32BE(1_000_000, At.lastOffsetDelta);
  const log = Buffer.concat([bad, encode([record('c')], { baseOffset: 2 })]);
  expect(decode(log, { believeDamage: false })).toMatchObject({ records: [], nextOffset: 0, damaged: true });
  expect(decode(log)).toMatchObject({
    records: [{ offset: 0, value: bad, unreadable: expect.stringContaining('checksum') }],
    nextOffset: 2,
  });
  expect(decode(bad).nextOffset).toBe(1);
});

test.each(PACKERS)('%s: a sound batch is read, and a mangled one never throws or stalls', (_name, codec, pack) => {
  const sound = repack(encode(sample), codec, pack);
  expect(texts(decode(sound).records)).toEqual(texts(sample));
  const edit = fc.tuple(fc.integer({ min: At.count, max: sound.length - 1 }), fc.nat(255));
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), fc.nat(3), (edits, cut) => {
    const mangled = Buffer.from(sound);
    for (const [at, byte] of edits) mangled[at] = byte;
    const { records: read, nextOffset } = decode(reseal(mangled.subarray(0, mangled.length - cut)));
    expect(nextOffset).toBe(sample.length);
    expect(read).toHaveLength(read[0]?.unreadable ? 1 : sample.length);
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});

test('arbitrary bytes never throw or move backwards', () => {
  const sound = encode(sample);
  const property = fc.property(fc.nat(At.records), bytes, (kept, rest) => {
    return decode(Buffer.concat([sound.subarray(0, kept), rest]), { from: 3 }).nextOffset >= 3;
  });
  fc.assert(property, { ...SEEDED, numRuns: 500 });
});

const LIMIT = /more than 64 MiB, which is Ripen's limit for one batch. Lower the producer's batch size/;
const run = { type: 1, size: 2 ** 17, body: Buffer.from([0]) };
test.each([
  ['gzip', Codec.gzip, () => Buffer.concat(Array(65).fill(gzipSync(Buffer.alloc(2 ** 20)))), LIMIT],
  ['snappy', Codec.snappy, () => Buffer.from([0xff, 0xff, 0xff, 0xff, 0x07, 0]), LIMIT],
  ['short snappy', Codec.snappy, () => Buffer.from([100, 0, 7]), /end of input|uncompress/],
  ['lz4', Codec.lz4, () => compressFrameSync(Buffer.alloc(MAX_BATCH_BYTES + 1)), LIMIT],
  ['zstd', Codec.zstd, () => zstdFrame(Array(1000).fill(run)), LIMIT],
  ['zstd window', Codec.zstd, () => zstdFrame([run], 0xa0), /window/],
])('a %s bomb is one unreadable record', (_name, codec, bomb, reason) => {
  const fetched = decode(repack(encode(sample), codec, bomb));
  expect(fetched.records.map(({ unreadable }) => unreadable)).toEqual([expect.stringMatching(reason)]);
  expect(fetched.nextOffset).toBe(sample.length);
});

test('partitions are spread evenly, and only to members that asked for their topic', () => {
  const members = [
    { memberId: 'a', topics: ['x', 'y', 'z'] },
    { memberId: 'b', topics: ['x', 'y'] },
  ];
  const shares = spread(members, new Map(Object.entries({ x: 3, y: 3, z: 2 })));
  const topicsOf = (memberId) => shares.get(memberId).map(({ topic }) => topic);
  expect([topicsOf('a').join(''), topicsOf('b').join('')]).toEqual(['zzxy', 'xxyy']);
});
