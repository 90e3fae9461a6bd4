import avro from 'avsc';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toRule } from '../../../src/core/calendar/rule.js';
import { fingerprintOf } from '../../../src/wire/avro/resolution.js';
import { frontHeader } from '../../../src/wire/front-header.js';
import { openWire, ownSchemas } from '../../../src/wire/index.js';
import { Refused, Unreadable } from '../../../src/wire/types.js';
import * as sample from '../samples.js';

const { arrival, avroRecord, check, command, delivery, framed, reminder, typeOf } = sample;
const wire = openWire({ namespace: 'ripen', recorded: sample.recorded() });
const Commands = typeOf('commands');
const decode = (value) => wire.decodeCommands(avroRecord(value), arrival);
const decodeForeign = (...commands) => decode(framed('Commands', Commands.toBuffer({ commands })));
const long = (n) => avro.Type.forSchema('long').toBuffer(n);

describe('the stored layout', () => {
  test("fingerprints follow Avro's specification, and never change within a format", () => {
    expect(fingerprintOf(avro.Type.forSchema('int')).readBigInt64LE()).toBe(8247732601305521295n);
    for (const { definition, fingerprint } of ownSchemas()) {
      expect(fingerprintOf(avro.Type.forSchema(JSON.parse(definition)))).toEqual(fingerprint);
    }
    expect(ownSchemas().map(({ name, fingerprint }) => `${name} ${fingerprint.toString('hex')}`)).toEqual([
      'ripen.Commands 0c1a4f515356a201',
      'ripen.Reminder 0cd5d9bdb1eb2144',
      'ripen.Bundle 9ef3bfa05b1aa490',
      'ripen.Delivery aa81c961e4bc186d',
    ]);
  });

  test('reminders match avsc and come back whole', () => {
    const type = typeOf('reminder');
    return check(anyFew(sample.anyReminder), async (list) => {
      const bodies = list.map(wire.encodeReminder);
      expect(bodies).toEqual(list.map((each) => framed('Reminder', type.toBuffer(each))));
      expect(await wire.decodeReminders(bodies)).toEqual(list);
    });
  });

  test('deliveries match avsc, with null for a zero generation, and come back whole', () => {
    const type = typeOf('delivery');
    return check(sample.anyDelivery, async (each) => {
      const [value] = await wire.encodeDeliveries([sample.released(each)]);
      const generation = each.generation.some(Boolean) ? each.generation : null;
      expect(value).toEqual(framed('Delivery', type.toBuffer({ ...each, generation })));
      expect(wire.encodeStoredDelivery(each)).toEqual(value);
      expect(await wire.decodeDeliveries([value])).toEqual([each]);
    });
  });

  test('bundles match avsc and come back whole', () => {
    const type = typeOf('bundle');
    return check(sample.anyBundle, async (bundle) => {
      const value = wire.encodeBundle(bundle);
      expect(value).toEqual(framed('Bundle', type.toBuffer(bundle)));
      expect(await wire.decodeBundle(value)).toEqual(bundle);
    });
  });

  test('commands match avsc', () =>
    check(anyFew(sample.anyCommand), async (list) => {
      const commands = list.map((each) => ({ ...each, minted: each.resendKey === null }));
      const record = avroRecord(framed('Commands', Commands.toBuffer({ commands })));
      expect(await wire.encodeCommands(list)).toEqual({ ...record, headers: [...record.headers, frontHeader(list)] });
    }));

  test('values stay intact across slabs, large values and a failed encoding', async () => {
    const list = [10, 70_000, 30_000, 30_000, 30_000, 262_144, 0].map((n, i) =>
      reminder({ payload: Buffer.alloc(n, i) }),
    );
    const bodies = list.map((each) => {
      expect(() => wire.encodeReminder(reminder({ dueAt: Number.NaN }))).toThrow('cannot be stored as a long');
      return wire.encodeReminder(each);
    });
    const decoded = await wire.decodeReminders(bodies);
    expect(decoded.map((each, i) => each.payload.equals(list[i].payload))).toEqual(list.map(() => true));
  });

  test('the furthest instants are exact, and a fraction is refused', async () => {
    const times = [8.64e15 / 2, -8.64e15 / 2 - 1];
    const decoded = await wire.decodeReminders(times.map((dueAt) => wire.encodeReminder(reminder({ dueAt }))));
    expect(decoded.map(({ dueAt }) => dueAt)).toEqual(times);
    expect(() => wire.encodeReminder(reminder({ dueAt: 1.2 }))).toThrow('1.2');
  });
});

describe('commands', () => {
  test('every verb and kind of resend key comes back whole', async () => {
    const none = { payload: null, delayMs: null, kind: 'default' };
    const list = [
      command({ tags: ['a', '한'], headers: [{ name: 'h', value: null }], expiresAfterMs: 5000, lane: 'bulk' }),
      command({ verb: 'replace', delayMs: null, dueAt: sample.NOW, resendKey: Buffer.alloc(16, 1) }),
      command({ target: 'orders', targetKey: Buffer.of(255), resendKey: Buffer.alloc(16, 2) }),
      command({ delayMs: null, repeat: toRule({ every: '5m' }, { shiftMs: 1234 }) }),
      command({ delayMs: null, repeat: toRule({ every: 'month', on: 31, time: '09:00' }, { timeZone: 'Asia/Seoul' }) }),
      command({ ...none, verb: 'cancel' }),
      command({ ...none, verb: 'cancelTag' }),
      command({ ...none, verb: 'cancelKind', id: '', scheduledFrom: sample.NOW - 9, scheduledTo: sample.NOW }),
    ];
    expect(await wire.decodeCommands(wire.encodeStoredCommands(list), arrival)).toEqual(list);
  });

  test('a missing command id is derived: stable, distinct and not zero', async () => {
    const value = framed('Commands', Commands.toBuffer({ commands: Array(3).fill({ id: 'a', delayMs: 1 }) }));
    const ids = new Set(['0'.repeat(32)]);
    for (const position of [arrival.position, Buffer.alloc(16), Buffer.alloc(16).fill(1, 15)]) {
      const read = () => wire.decodeCommands(avroRecord(value), { ...arrival, position });
      expect(await read()).toEqual(await read());
      for (const { commandId, resendKey } of await read()) {
        expect([commandId.length, resendKey]).toEqual([16, null]);
        ids.add(commandId.toString('hex'));
      }
    }
    expect(ids.size).toBe(10);
  });

  test("a writer's own command id is its resend key, and its rule is made canonical", async () => {
    const commandId = Buffer.alloc(16, 9);
    const [read] = await decodeForeign({ id: 'a', commandId, repeat: '{ "every": "PT5M" }' });
    expect(read).toMatchObject({ resendKey: commandId, repeat: toRule({ every: '5m' }, {}) });
  });

  test.each([
    [{ id: 'bad' }, /due|delay/i],
    [{ id: 'bad', repeat: '[]' }, /not a JSON object/],
    [{ id: 'bad', delayMs: 1, commandId: Buffer.alloc(16) }, /all zeros/],
    [{ id: 'bad', delayMs: 1, payload: Buffer.alloc(262_145) }, /payload/],
  ])('bad command %# is refused alone, and keeps its bytes', async (bad, reason) => {
    const [before, refused, after] = await decodeForeign({ id: 'a', delayMs: 1 }, bad, { id: 'b', delayMs: 1 });
    expect([before.verb, after.verb]).toEqual(['schedule', 'schedule']);
    expect(refused).toBeInstanceOf(Refused);
    expect(refused).toMatchObject({ id: 'bad', reason: expect.stringMatching(reason) });
    expect(refused.record.value.equals(framed('Commands', Commands.toBuffer({ commands: [bad] })))).toBe(true);
  });

  test.each([
    [{ id: 'XX' }, 'the id', null],
    [{ kind: 'XX' }, 'the kind', 'order:17'],
    [{ tags: ['XX'] }, 'a tag', 'order:17'],
  ])('invalid UTF-8 in %j is refused every time', async (fields, what, id) => {
    const { value } = wire.encodeStoredCommands([command(fields), command(fields), command()]);
    const broken = Buffer.from(value.toString('latin1').replaceAll('XX', 'X\xff'), 'latin1');
    const refused = { id, reason: expect.stringContaining(`${what} is not valid UTF-8`) };
    expect(await decode(broken)).toMatchObject([refused, refused, command()]);
  });

  test('a long beyond 2^53 is refused alone', async () => {
    const { value } = wire.encodeStoredCommands([command({ delayMs: 2 ** 40 }), command()]);
    const broken = value.toString('hex').replace(long(2 ** 40).toString('hex'), 'feffffffffffffffff01');
    expect(await decode(Buffer.from(broken, 'hex'))).toMatchObject([
      { reason: expect.stringContaining('2^53'), id: 'order:17' },
      command(),
    ]);
  });

  test('a bundle holds 65,535 commands and no more', async () => {
    const one = Commands.toBuffer({ commands: [{ id: 'a', delayMs: 1 }] }).subarray(1, -1);
    const bundle = (n) => framed('Commands', Buffer.concat([long(n), Buffer.alloc(n * one.length, one), long(0)]));
    expect((await decode(bundle(65_535))).length).toBe(65_535);
    expect((await decode(bundle(65_536))).reason).toMatch('over 65535');
  });

  test('an array in several sized blocks is read', async () => {
    const one = wire.encodeStoredCommands([command()]).value.subarray(11, -1);
    const block = [long(-1), long(one.length), one];
    expect(await decode(framed('Commands', Buffer.concat([...block, ...block, long(0)])))).toEqual([
      command(),
      command(),
    ]);
  });
});

describe('damaged values', () => {
  const full = { tags: ['t'], headers: [{ name: 'h', value: Buffer.of(1) }] };
  const body = wire.encodeReminder(reminder(full));
  const kinds = [
    ['commands', wire.encodeStoredCommands([command(full), command()]).value, decode],
    ['bundle', wire.encodeBundle({ lane: 'bulk', entries: [{ dueAt: 1, body }] }), wire.decodeBundle],
    ['reminder', body, async (value) => (await wire.decodeReminders([value]))[0]],
    ['delivery', wire.encodeStoredDelivery(delivery(full)), async (value) => (await wire.decodeDeliveries([value]))[0]],
  ];

  test.each(kinds)('%s: cut short, extended or null is unreadable', async (_, value, read) => {
    const cut = Array.from(value, (_, length) => value.subarray(0, length));
    for (const bad of [...cut, Buffer.concat([value, Buffer.of(0)]), null]) {
      expect(await read(bad)).toBeInstanceOf(Unreadable);
    }
  });

  test.each(kinds)('%s: what survives random damage is valid Avro', (name, value, read) => {
    const type = typeOf(name);
    return check(
      sample.damaged(value).filter((bad) => bad[0] !== 0),
      async (bad) => {
        const result = await read(bad);
        if (result instanceof Unreadable) expect(result.reason).toMatch(/\.$/);
        else if (![result].flat().some((each) => each instanceof Refused)) {
          expect(type.decode(bad, 10).offset).toBe(bad.length);
        }
      },
      1000,
    );
  });

  test('a huge count is not believed', async () => {
    expect((await decode(framed('Commands', long(2 ** 40)))).reason).toMatch('longer than the value');
  });
});

function anyFew(arbitrary) {
  return fc.array(arbitrary, { maxLength: 3 });
}
