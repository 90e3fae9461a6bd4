import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BYTES_HEADER, decodePayload, encodePayload, userHeaders } from '../../../src/core/input/payload.js';
import { refusal } from '../refusal.js';

const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const cycle = {};
cycle.self = cycle;

test.each([[undefined], [null], [''], ['17'], [{ a: ['é', 1] }], ['"['.repeat(2000)], [JSON.parse(nested(500))]])(
  'payload %# comes back as it went',
  (payload) => expect(decodePayload(encodePayload(payload), [])).toEqual(payload),
);

test.each(
  [
    [{ n: [Number.NaN] }, 'payload.n[0] is NaN'],
    [{ id: 1n, n: -Infinity }, 'payload.n is -Infinity'],
    [{ price: { toJSON: () => Number.NaN } }, 'payload.price is NaN'],
    [{ at: new Date('soon') }, 'payload.at is an Invalid Date'],
    [{ id: 1n, cycle }, 'circular'],
    [cycle, 'circular'],
    [() => 1, 'function'],
    [new Map([[1, 2]]), 'Map'],
    [Promise.resolve(), 'Promise'],
    [JSON.parse(nested(501)), 'nested'],
    [JSON.parse(nested(100_000)), 'nested'],
  ].map(([payload, words]) => [words, () => encodePayload(payload)]),
)('a payload is refused: %s', (words, encode) => {
  expect(refusal(encode)).toContain(words);
});

class Cache extends Map {
  limit = 5;
}
class Queue {
  #items = [1];
  [Symbol.iterator] = () => this.#items.values();
}

test.each(
  [
    [{ to: new Set(['a']) }, 'payload.to is of type Set, whose contents JSON would drop. Write [...set].'],
    [{ a: [0, { 'b c': new Map([[1, 2]]) }] }, 'payload.a[1]["b c"] is of type Map'],
    [[Promise.resolve(1)], 'payload[0] is of type Promise, whose contents JSON would drop. Await it first.'],
    [{ cache: new Cache([[1, 2]]) }, 'payload.cache is of type Map'],
    [{ queue: new Queue() }, 'payload.queue is of type Queue'],
    [{ user: { toJSON: () => ({ roles: new Set('a') }) } }, 'payload.user.roles is of type Set'],
    [runInNewContext('({ to: new Set([1]) })'), 'payload.to is of type Set'],
    [{ ids: [1].values() }, 'payload.ids is of type Array Iterator'],
    [{ query: new URLSearchParams('a=1') }, 'payload.query is of type URLSearchParams'],
    [{ bytes: new ArrayBuffer(1) }, 'payload.bytes is of type ArrayBuffer'],
    [{ error: new TypeError('no') }, 'payload.error is of type Error'],
  ].map(([payload, words]) => [words, () => encodePayload(payload)]),
)('nothing is dropped in silence: %s', (words, encode) => expect(refusal(encode)).toContain(words));

test('what JSON can say, or has always left out, is accepted', () => {
  const payload = {
    numbers: [undefined, Object(1)],
    absent: undefined,
    empty: [{}, Object.create(null), new (class {})(), runInNewContext('({})')],
    written: [new Date(0), new URL('http://a/'), Object.assign(new Set('a'), { toJSON: () => ['a'] })],
  };
  expect(decodePayload(encodePayload(payload), [])).toStrictEqual({
    numbers: [null, 1],
    empty: [{}, {}, {}, {}],
    written: ['1970-01-01T00:00:00.000Z', 'http://a/', ['a']],
  });
});

test('an integer that a number cannot hold is a BigInt, and every other number stays one', () => {
  const json =
    '{"n":1234567890123456789,"m":[-9007199254740992,9007199254740991,1e+20,0.12345678901234568],"s":"\\"9007199254740993"}';
  const value = {
    n: 1234567890123456789n,
    m: [-(2n ** 53n), 2 ** 53 - 1, 1e20, 0.12345678901234568],
    s: '"9007199254740993',
  };
  expect(decodePayload(Buffer.from(json), [])).toStrictEqual(value);
  expect(encodePayload(value).toString()).toBe(json);
  expect(encodePayload([5n]).toString()).toBe('[5]');
  expect(decodePayload(Buffer.from('9'.repeat(400)), [])).toBe(10n ** 400n - 1n);
  expect(decodePayload(Buffer.from('[1e999]'), [])).toBe('[1e999]');
});

test('any mixture of BigInts, numbers and strings of digits comes back as it went', () => {
  const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 80n });
  const leaf = fc.oneof(
    large,
    large.map((n) => -n),
    large.map(Number),
    large.map(String),
    fc.integer(),
    fc.string(),
  );
  const payloads = fc.oneof(leaf, fc.dictionary(fc.oneof(fc.string(), large.map(String)), fc.array(leaf)));
  for (const payload of fc.sample(payloads, { seed: 7, numRuns: 300 })) {
    expect(decodePayload(encodePayload(payload), [])).toEqual(payload);
  }
});

test('bytes are copied, and stay bytes when marked', () => {
  const bytes = Buffer.from('17');
  const encoded = encodePayload(bytes);
  bytes.fill(0);
  expect(decodePayload(encoded, [BYTES_HEADER])).toEqual(Buffer.from('17'));
  expect(decodePayload(encoded, [])).toBe(17);
});

test("another client's value is text if it can be, and otherwise bytes", () => {
  expect(decodePayload(Buffer.from('héllo'), [])).toBe('héllo');
  expect(decodePayload(Buffer.from(nested(100_000)), [])).toBe(nested(100_000));
  expect(decodePayload(Buffer.from([0x22, 0xff, 0x22]), [])).toEqual(Buffer.from([0x22, 0xff, 0x22]));
});

test('any JSON value comes back, and any bytes decode', () => {
  for (const value of fc.sample(fc.jsonValue(), { seed: 5, numRuns: 300 })) {
    expect(JSON.stringify(decodePayload(encodePayload(value), []))).toBe(JSON.stringify(value));
  }
  for (const bytes of fc.sample(fc.uint8Array(), { seed: 6, numRuns: 500 })) {
    expect(decodePayload(Buffer.from(bytes), [])).toBeDefined();
  }
});

test('user headers keep the last repeat, hide the marker, and inherit nothing', () => {
  const header = (name, text) => ({ name, value: text === null ? null : Buffer.from(text) });
  const headers = userHeaders([
    header('a', '1'),
    BYTES_HEADER,
    header('__proto__', 'x'),
    header('a', '2'),
    header('b', null),
  ]);
  expect(Object.entries(headers)).toEqual([
    ['a', '2'],
    ['__proto__', 'x'],
    ['b', ''],
  ]);
  expect(headers.constructor).toBeUndefined();
});
