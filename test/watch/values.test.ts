import { SchemaRegistry, SchemaType } from '@kafkajs/confluent-schema-registry';
import { expect, test } from 'vitest';
import { protobufDecoder } from '../../src/wire/registry/protobuf.js';
import { EventValues, NewSchema } from '../../src/wire/registry/values.js';
import { Unreadable } from '../../src/wire/types.js';
import { servers, uniqueNamespace } from '../support/servers.js';

const registry = new SchemaRegistry({ host: servers.registryUrl });
const values = new EventValues(servers.registryUrl);

async function register(type, schema, references?, subject = uniqueNamespace()) {
  return (await registry.register({ type, schema, references }, { subject, updateConfig: false })).id;
}

function frame(id) {
  const bytes = Buffer.alloc(5);
  bytes.writeUInt32BE(id, 1);
  return bytes;
}

const joined = (parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));

async function decode(record, reader = values) {
  const value = reader.decode(record);
  if (!(value instanceof NewSchema)) return value;
  await reader.learnSchema(value);
  return decode(record, reader);
}

const read = (id, ...body) => decode({ value: joined([frame(id), ...body]), headers: [] });
const named = (header, ...body) => ({
  value: joined(body),
  headers: [{ name: '__value_schema_id', value: joined(header) }],
});

test('Avro, with a long that a number cannot hold', async () => {
  const fields = [
    { name: 'id', type: 'long' },
    { name: 'cents', type: ['null', 'long'] },
  ];
  const id = await register(
    SchemaType.AVRO,
    JSON.stringify({ type: 'record', name: 'Order', namespace: 'shop', fields }),
  );
  const twoToThe62 = [...Array(9).fill(0x80), 0x01];
  expect({ ...(await read(id, twoToThe62, [2, 14])) }).toEqual({ id: 2n ** 62n, cents: 7 });
  expect(await read(id, [0x80])).toBeInstanceOf(Unreadable);
});

test("Protobuf, as any message of its file, and as the registry's client writes it", async () => {
  const file =
    'syntax = "proto3"; package shop; message Order { string id = 1; int32 n = 2; } message Payment { int64 cents = 1; }';
  const id = await register(SchemaType.PROTOBUF, file);
  expect(await read(id, [0], [0x0a, 1], 'a')).toEqual({ id: 'a', n: 0 });
  expect(await read(id, [0x0a, 1], 'a')).toEqual({ id: 'a', n: 0 });
  expect(await read(id, [2, 2], [0x08, 7])).toEqual({ cents: '7' });
  expect(await read(id, [2, 4])).toBeInstanceOf(Unreadable);
});

test('JSON Schema, and an id that the registry lacks', async () => {
  const id = await register(
    SchemaType.JSON,
    JSON.stringify({ $schema: 'http://json-schema.org/draft-07/schema#', type: 'object', title: uniqueNamespace() }),
  );
  expect(await read(id, '{"id":9007199254740993}')).toEqual({ id: 9007199254740993n });
  expect(await read(2 ** 30, '{}')).toMatchObject({ reason: expect.stringContaining('has no schema with id') });
});

const avroRecord = (name, fields) => JSON.stringify({ type: 'record', name, namespace: 'shop', fields });

test('a schema that refers to another', async () => {
  const subject = uniqueNamespace();
  await register(SchemaType.AVRO, avroRecord('Money', [{ name: 'cents', type: 'long' }]), undefined, subject);
  const order = avroRecord('Bill', [{ name: 'total', type: 'shop.Money' }]);
  const id = await register(SchemaType.AVRO, order, [{ name: 'shop.Money', subject, version: 1 }]);
  expect(await read(id, [14])).toEqual({ total: { cents: 7 } });
});

test("Protobuf that imports another file and one of Google's", () => {
  const decoder = protobufDecoder({
    type: 'PROTOBUF',
    definition: `syntax = "proto3"; package shop; import "money.proto"; import "google/protobuf/timestamp.proto";
      message Bill { Money total = 1; google.protobuf.Timestamp at = 2; }`,
    referred: ['syntax = "proto3"; package shop; message Money { int32 cents = 1; }'],
  });
  const bill = decoder(Buffer.from([0, 0x0a, 2, 0x08, 7, 0x12, 2, 0x08, 9]));
  expect(bill).toEqual({ total: { cents: 7 }, at: { seconds: '9', nanos: 0 } });
});

test("a schema id in a header, with Protobuf's path there too", async () => {
  const avroId = await register(SchemaType.AVRO, avroRecord('Note', [{ name: 'text', type: 'string' }]));
  expect(await decode(named([frame(avroId)], [4], 'hi'))).toEqual({ text: 'hi' });
  const file = 'syntax = "proto3"; package head; message A { string id = 1; } message B { int32 n = 1; }';
  const id = await register(SchemaType.PROTOBUF, file);
  expect(await decode(named([frame(id), [2, 2]], [0x08, 7]))).toEqual({ n: 7 });
  expect(await decode(named([frame(id), [0]]))).toEqual({ id: '' });
  expect(await decode({ ...named([frame(id)]), value: null })).toBeUndefined();
  expect((await decode(named(['junk'], [4], 'hi'))).reason).toMatch('__value_schema_id');
});

test('a header that was copied from another record gives way to a value that speaks for itself', async () => {
  const stale = await register(SchemaType.AVRO, avroRecord('Flag', [{ name: 'on', type: 'boolean' }]));
  const id = await register(SchemaType.AVRO, avroRecord('Count', [{ name: 'n', type: 'int' }]));
  expect(await decode(named([frame(stale)], frame(id), [14]))).toEqual({ n: 7 });
  expect(await decode(named([frame(stale)], '{"n":7}'))).toEqual({ n: 7 });
  expect((await decode(named([frame(stale)], 'text'))).reason).toMatch(`does not fit schema id ${stale}`);

  const noRegistry = new EventValues(undefined);
  expect(await decode(named([frame(id)], '{"n":7}'), noRegistry)).toEqual({ n: 7 });
  expect((await decode(named([frame(id)], [14]), noRegistry)).reason).toMatch('SCHEMA_REGISTRY_URL');
});
