import { once } from 'node:events';
import { createServer } from 'node:http';
import { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openWire } from '../../../src/wire/index.js';
import { servers, uniqueNamespace } from '../../support/servers.js';
import { arrival, avroRecord, command, delivery, NOW, recorded, released, schemaFile } from '../samples.js';

const withId = (id) => Buffer.from([0, ...Buffer.from(id.toString(16).padStart(8, '0'), 'hex'), 0]);
const GUID = '00112233-4455-6677-8899-aabbccddeeff';
const BY_GUID = Buffer.from(`01${GUID.replaceAll('-', '')}`, 'hex');

function withHeader(value, header) {
  const record = avroRecord(value);
  return { ...record, headers: [...record.headers, { name: '__value_schema_id', value: header }] };
}

describe('with a real registry', () => {
  const plain = new SchemaRegistry({ host: servers.registryUrl });
  const open = (namespace = uniqueNamespace()) => ({
    namespace,
    wire: openWire({ namespace, registryUrl: servers.registryUrl, recorded: recorded({ usesRegistry: true }) }),
  });

  test('only register() registers, and it is safe to repeat', async () => {
    const { namespace, wire } = open();
    const notSetUp = { code: 'not-set-up', message: expect.stringContaining('`ripen setup`') };
    await expect(wire.encodeCommands([command()])).rejects.toMatchObject(notSetUp);
    await expect(wire.encodeDeliveries([released(delivery())])).rejects.toMatchObject(notSetUp);
    expect(await wire.checkRegistry()).toEqual(
      ['schedule', 'ready', 'ready.bulk'].map((topic) => expect.stringContaining(`"${namespace}.${topic}-value"`)),
    );

    await wire.register();
    await wire.register();
    expect(await wire.checkRegistry()).toEqual([]);
    expect(await wire.decodeCommands(await wire.encodeCommands([command()]), arrival)).toEqual([command()]);
    const values = [...(await wire.encodeDeliveries([released(delivery())])), wire.encodeStoredDelivery(delivery())];
    expect(values.map((value) => value[0])).toEqual([0, 0xc3]);
    expect(await wire.decodeDeliveries(values)).toEqual([delivery(), delivery()]);
  });

  test('a plain client writes commands and reads deliveries', async () => {
    const { namespace, wire } = open();
    await wire.register();
    const least = { id: 'a', kind: 'k', payload: Buffer.from('{}'), delayMs: 5000 };
    const id = await plain.getLatestSchemaId(`${namespace}.schedule-value`);
    const value = await plain.encode(id, { commands: [least] });
    expect(await wire.decodeCommands(avroRecord(value), arrival)).toMatchObject([{ ...least, verb: 'schedule' }]);

    const [ready] = await wire.encodeDeliveries([released(delivery())]);
    const { payload } = delivery();
    expect(await plain.decode(ready)).toMatchObject({ id: 'order:17', kind: 'expiry', payload, dueAt: NOW });
    expect((await wire.decodeDeliveries([value]))[0].reason).toMatch('does not resolve to ripen.Delivery');
  });

  test("a writer's own version of the schema resolves; unknown ids are unreadable", async () => {
    const { namespace, wire } = open();
    const decode = (value) => wire.decodeCommands(avroRecord(value), arrival);
    const schema = schemaFile('commands');
    schema.fields[0].type.items.fields.unshift({ name: 'note', type: 'string' });
    const { id } = await plain.register(schema, { subject: `${namespace}.own-value`, updateConfig: false });
    const value = await plain.encode(id, { commands: [{ note: 'mine', id: 'a', delayMs: 1 }] });
    expect(await decode(value)).toMatchObject([{ id: 'a', delayMs: 1 }]);

    for (const unknown of [0, 2 ** 31 - 1]) expect((await decode(withId(unknown))).reason).toMatch('has no schema');
    expect((await decode(withId(2 ** 31))).reason).toMatch('not an Avro ripen.Commands');
  });

  test("commands are read by a header's id, or by their prefix if the header is another record's", async () => {
    const { wire } = open();
    await wire.register();
    const { value } = await wire.encodeCommands([command()]);
    const decode = (...parts) => wire.decodeCommands(withHeader(...parts), arrival);
    expect(await decode(value.subarray(5), value.subarray(0, 5))).toEqual([command()]);
    const [ready] = await wire.encodeDeliveries([released(delivery())]);
    expect(await decode(value, ready.subarray(0, 5))).toEqual([command()]);
    expect((await decode(value.subarray(5), Buffer.from('junk'))).reason).toMatch('__value_schema_id');
    // This registry has no GUIDs, and waiting for it to get them would stop the partition for good.
    expect((await decode(value.subarray(5), BY_GUID)).reason).toMatch(`GUID ${GUID}`);
  });

  test('a wrong path stalls, though it answers 404', async () => {
    const wire = openWire({ namespace: 'ripen', registryUrl: `${servers.registryUrl}/wrong` });
    await expect(wire.decodeDeliveries([withId(1)])).rejects.toMatchObject({ code: 'registry-unavailable' });
    await expect(wire.decodeCommands(withHeader(Buffer.of(0), BY_GUID), arrival)).rejects.toMatchObject({
      code: 'registry-unavailable',
    });
  });
});

describe('with a mock registry', () => {
  afterEach(() => vi.useRealTimers());

  async function serving(handle) {
    const server = createServer(handle).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return openWire({ namespace: 'ripen', registryUrl: `http://ann:s3cret%40@127.0.0.1:${server.address().port}/` });
  }
  const answer = (status, body) => (_, response) =>
    response
      .writeHead(status, { 'content-type': typeof body === 'string' ? 'text/html' : 'application/json' })
      .end(typeof body === 'string' ? body : JSON.stringify(body));

  test.each([
    ['401', answer(401, { message: 's3cret@ is wrong' }), 'access-denied'],
    ['403', answer(403, ''), 'access-denied'],
    ['500', answer(500, { message: 'oops' }), 'registry-unavailable'],
    ["a proxy's 404", answer(404, '<h1>Not found</h1>'), 'registry-unavailable'],
    ["a gateway's 404", answer(404, { message: 'no route' }), 'registry-unavailable'],
    ['a 404 with a code of its own', answer(404, { error_code: 404, message: 'Not found' }), 'registry-unavailable'],
    ["a gateway's 200", answer(200, { id: 'request-7', status: 'starting' }), 'registry-unavailable'],
    ['a login page', answer(200, '<form>'), 'registry-unavailable'],
    ['a reset', (request) => request.socket.destroy(), 'registry-unavailable'],
    ['silence', () => {}, 'registry-unavailable'],
  ])('%s rejects, and keeps the password to itself', async (_, handle, code) => {
    const wire = await serving(handle);
    const calls = [wire.encodeCommands([command()]), wire.decodeDeliveries([withId(1)]), wire.register()];
    for (const { reason } of await Promise.allSettled(calls)) {
      expect(reason.cause).toBeUndefined();
      expect(reason).toMatchObject({ code, message: expect.stringContaining('SCHEMA_REGISTRY_URL') });
      expect(reason.message).not.toMatch('s3cret');
    }
  });

  test('sends the credentials, and asks about an unknown id only now and then', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    const asked = [];
    const wire = await serving((request, response) => {
      asked.push(request.headers.authorization);
      answer(404, { error_code: 40403, message: 'Schema 9 not found' })(request, response);
    });
    const results = await wire.decodeDeliveries(Array(100).fill(withId(9)));
    expect(results[99].reason).toMatch('no schema with id 9');
    expect(asked).toEqual([`Basic ${btoa('ann:s3cret@')}`]);
    vi.advanceTimersByTime(5001);
    await wire.decodeDeliveries([withId(9)]);
    expect(asked).toHaveLength(2);
  });

  test('a GUID in the header is looked up once', async () => {
    const asked = [];
    const wire = await serving((request, response) => {
      asked.push(request.url);
      answer(200, { schema: JSON.stringify(schemaFile('commands')) })(request, response);
    });
    const record = withHeader(wire.encodeStoredCommands([command()]).value.subarray(10), BY_GUID);
    for (const _ of [1, 2]) expect(await wire.decodeCommands(record, arrival)).toEqual([command()]);
    expect(asked).toEqual([`/schemas/guids/${GUID}`]);
  });

  test('a write that is never answered ends', async () => {
    const wire = await serving((request, response) => {
      if (!request.url.endsWith('/versions')) answer(404, { error_code: 40401, message: 'None' })(request, response);
    });
    await expect(wire.register()).rejects.toMatchObject({ code: 'registry-unavailable' });
  });

  test('a schema that is not Avro is unreadable', async () => {
    const wire = await serving(answer(200, { schemaType: 'JSON', schema: '{"type":"object"}' }));
    expect((await wire.decodeDeliveries([withId(1)]))[0].reason).toMatch('not a valid Avro schema');
  });

  test("registers under the subject's own compatibility level, and explains a conflict", async () => {
    const written = [];
    const wire = await serving((request, response) => {
      const { method, url } = request;
      if (method === 'GET') return answer(200, { compatibilityLevel: 'FULL_TRANSITIVE' })(request, response);
      if (method === 'POST' && !url.endsWith('/versions')) {
        return answer(404, { message: 'Subject not found' })(request, response);
      }
      written.push(url);
      return (url.includes('bulk') ? answer(409, { message: 'No' }) : answer(200, { id: 1 }))(request, response);
    });
    await expect(wire.register()).rejects.toThrow('the subject "ripen.ready.bulk-value"');
    expect(written).toEqual(['schedule', 'ready', 'ready.bulk'].map((t) => `/subjects/ripen.${t}-value/versions`));
  });

  test.each([
    [422, { error_code: 42205, message: 'Subject s is in IMPORT mode' }, /in IMPORT mode.*READWRITE/],
    [
      409,
      { error_code: 409, message: 'Unsupported write operation. Storage is in read-only mode.' },
      /Storage is in read-only mode.*READWRITE/,
    ],
    [422, { error_code: 42201, message: 'Invalid schema' }, /Invalid schema/],
  ])("a refusal with %i and %j gives the registry's reason", async (status, body, cause) => {
    const wire = await serving((request, response) => {
      const isWrite = request.url.endsWith('/versions');
      (isWrite ? answer(status, body) : answer(404, { error_code: 40401, message: 'None' }))(request, response);
    });
    const { message } = await wire.register().catch((error) => error);
    expect(message).toMatch(cause);
    if (status !== 409) expect(message).not.toMatch(/delete/i);
  });

  test('a URL that is not HTTP is a bad setting', () => {
    expect(() => openWire({ namespace: 'ripen', registryUrl: 'ann:s3cret@registry' })).toThrow(/^SCHEMA_REGISTRY_URL/);
  });
});
