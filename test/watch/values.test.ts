import { SchemaRegistry, SchemaType } from '@kafkajs/confluent-schema-registry';
import { expect, test } from 'vitest';
import { EventValues } from '../../src/wire/registry/values.js';
import { Unreadable } from '../../src/wire/types.js';
import { servers, uniqueNamespace } from '../support/servers.js';

const registry = new SchemaRegistry({ host: servers.registryUrl });
const values = new EventValues(servers.registryUrl);

async function register(type, schema) {
  return (await registry.register({ type, schema }, { subject: uniqueNamespace(), updateConfig: false })).id;
}

async function read(id, ...body) {
  const frame = Buffer.alloc(5);
  frame.writeUInt32BE(id, 1);
  const value = Buffer.concat([frame, ...body.map((part) => Buffer.from(part))]);
  if (values.lacksSchema(value)) await values.learnSchema(value);
  return values.decode(value);
}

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
