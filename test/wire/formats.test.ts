import avro from 'avsc';
import { describe, expect, test } from 'vitest';
import { fingerprintOf } from '../../src/wire/avro/resolution.js';
import { openWire } from '../../src/wire/index.js';
import { Unreadable } from '../../src/wire/types.js';
import { arrival, avroRecord, check, damaged, recorded, schemaFile, singleObject } from './samples.js';

const long = (n) => avro.Type.forSchema('long').toBuffer(n);
const wireWith = (facts) => openWire({ namespace: 'ripen', recorded: recorded(facts) });

/** A recorded writer of commands that has `extra` first and lacks most of our fields. */
function otherWriter(extra, format = 1) {
  const fields = [
    { name: 'delayMs', type: 'int' },
    { name: 'id', type: 'string' },
  ];
  const commands = { type: 'array', items: { type: 'record', name: 'Command', fields } };
  const schema = {
    type: 'record',
    name: 'ripen.Commands',
    fields: [
      { name: 'extra', type: extra },
      { name: 'commands', type: commands },
    ],
  };
  const type = avro.Type.forSchema(schema);
  const fingerprint = fingerprintOf(type);
  const wire = wireWith({ schemas: [{ fingerprint, name: schema.name, format, definition: JSON.stringify(schema) }] });
  return { type, decode: (body) => wire.decodeCommands(avroRecord(singleObject(fingerprint, body)), arrival) };
}

describe('another writer schema', () => {
  const commands = [{ id: 'XX', delayMs: 5 }];
  const nested = { type: 'map', values: { type: 'array', items: ['null', 'double', 'string', 'boolean'] } };

  test("resolves by Avro's rules", async () => {
    const { type, decode } = otherWriter(nested);
    const read = await decode(type.toBuffer({ extra: { a: [null, 1.5, 'x', true] }, commands }));
    expect(read).toMatchObject([{ id: 'XX', delayMs: 5, verb: 'schedule', kind: 'default', lane: 'ordinary' }]);
  });

  test('has its invalid UTF-8 refused too', async () => {
    const { type, decode } = otherWriter('null');
    const body = type.toBuffer({ extra: null, commands });
    body[body.indexOf('XX')] = 0xff;
    expect((await decode(body))[0].reason).toMatch('the id is not valid UTF-8');
  });

  const link = { type: 'record', name: 'Link', fields: [{ name: 'next', type: ['null', 'Link'] }] };
  test.each([
    [{ type: 'array', items: 'null' }, [long(2 ** 50), long(0), long(0)], 'more items than bytes'],
    [{ type: 'array', items: 'long' }, [long(-1), long(-2), long(0), long(0), long(0)], 'wrong size'],
    [{ type: 'map', values: 'null' }, [long(2 ** 31), long(0)], 'ends too soon'],
    [link, [Buffer.alloc(100_000, 2)], 'nested too deeply'],
    ['null', [long(2 ** 31)], 'ends too soon'],
    ['null', [long(0), long(0)], 'trailing'],
  ])('cannot run away: case %#', async (extra, parts, reason) => {
    expect((await otherWriter(extra).decode(Buffer.concat(parts))).reason).toMatch(reason);
  });

  test('is unreadable after random damage, or valid Avro', () => {
    const { type, decode } = otherWriter(nested);
    const body = type.toBuffer({ extra: { a: [null, 1.5, 'x'] }, commands });
    return check(
      damaged(body),
      async (bad) => {
        const result = await decode(bad);
        if (result instanceof Unreadable) expect(result.reason).toMatch('not a valid ripen.Commands');
        else expect(result).toHaveLength(type.fromBuffer(bad).commands.length);
      },
      1000,
    );
  });

  test('of another record is never misread', async () => {
    const fingerprint = Buffer.alloc(8, 1);
    const definition = JSON.stringify(schemaFile('bundle'));
    const wire = wireWith({ schemas: [{ fingerprint, name: 'ripen.Bundle', format: 1, definition }] });
    const [read] = await wire.decodeDeliveries([singleObject(fingerprint, Buffer.of(0, 0))]);
    expect(read.reason).toMatch('does not resolve to ripen.Delivery');
  });
});

describe('an unknown format', () => {
  const inFormat = (...formats) => ({
    key: null,
    value: Buffer.of(1),
    headers: formats.map((format) => ({ name: 'ripen-format', value: format && Buffer.from(format) })),
  });

  test('stalls if setup has recorded it', async () => {
    const tooNew = { code: 'format-too-new' };
    await expect(wireWith({ formats: [1, 2] }).decodeCommands(inFormat('2'), arrival)).rejects.toMatchObject(tooNew);
    await expect(otherWriter('null', 2).decode(long(0))).rejects.toMatchObject(tooNew);
  });

  test.each([['3'], ['0'], ['one'], [null], ['1', '1'], ['9'.repeat(30)]])('%j is unreadable', async (...formats) => {
    const read = await wireWith({ formats: [1, 2] }).decodeCommands(inFormat(...formats), arrival);
    expect(read.reason).toMatch('not a known format');
  });

  test('a fingerprint that nobody recorded is unreadable, but a failed look-up is not', async () => {
    const value = singleObject(Buffer.alloc(8, 7), Buffer.of(0));
    expect((await wireWith().decodeBundle(value)).reason).toMatch('0707070707070707');
    const failing = { ...recorded(), schema: () => Promise.reject(new Error('database is down')) };
    await expect(openWire({ namespace: 'ripen', recorded: failing }).decodeBundle(value)).rejects.toThrow('is down');
  });
});

describe('registry framing in a process with no registry', () => {
  const value = Buffer.of(0, 0, 0, 0, 1, 0);
  const stall = { code: 'registry-unavailable', message: expect.stringContaining('SCHEMA_REGISTRY_URL') };

  test('is unreadable on schedule only if the installation has no registry either', async () => {
    const decode = (usesRegistry) => wireWith({ usesRegistry }).decodeCommands(avroRecord(value), arrival);
    expect((await decode(false)).reason).toMatch('SCHEMA_REGISTRY_URL');
    await expect(decode(true)).rejects.toMatchObject(stall);
  });

  test('is treated alike on ready, and is unreadable in a tier', async () => {
    expect((await wireWith({ usesRegistry: false }).decodeDeliveries([value]))[0]).toBeInstanceOf(Unreadable);
    await expect(wireWith({ usesRegistry: true }).decodeDeliveries([value])).rejects.toMatchObject(stall);
    expect(await wireWith().decodeBundle(value)).toBeInstanceOf(Unreadable);
  });
});
