import { fileURLToPath } from 'node:url';
import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { expect, test } from 'vitest';
import { toCancelCommand, toCommand } from '../../../src/core/input/command.js';
import { checkCommand, MAX_HEADER_BYTES } from '../../../src/core/input/limits.js';
import { withTrace } from '../../../src/runtime/tracing.js';
import { install, until } from '../../support/installation.js';

test('each attempt is a trace of its own, linked to its request, and Ripen makes no other', async () => {
  const ns = await install({ partitions: 1, tiers: ['5s'] });
  const child = ns.node([fileURLToPath(new URL('programs/traced.mjs', import.meta.url))]);
  await ns.settled(67);
  await until(() => expect(child.stderr).toContain('mourned'));
  child.process.stdin.end();
  expect(await child.exited, child.stderr).toBe(0);

  const spans = JSON.parse(child.stdout);
  const attempts = spans.filter(({ kind }) => kind === SpanKind.CONSUMER);
  const roots = spans.filter(({ parentId }) => !parentId);
  // The processors and the consumer have polled Postgres all this time.
  expect(
    roots
      .filter((span) => !attempts.includes(span))
      .map(({ name }) => name)
      .sort(),
  ).toEqual(['mourn', 'other request', 'request']);
  expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(roots.length);

  const request = spans.find(({ name }) => name === 'request').spanId;
  const childrenOf = ({ spanId }) => spans.filter(({ parentId }) => parentId === spanId).map(({ name }) => name);
  const attemptsAt = (id) => attempts.filter(({ attributes }) => attributes['messaging.message.id'] === id);
  // A transaction that rolls back for another's sake is an attempt too, so the last one is taken.
  const guarded = attemptsAt('guarded').at(-1);
  expect(guarded).toMatchObject({ name: 'process guarded', links: [request], status: { code: SpanStatusCode.UNSET } });
  expect(guarded.attributes).toEqual({
    'messaging.system': 'ripen',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': 'guarded',
    'messaging.consumer.group.name': 'g',
    'messaging.message.id': 'guarded',
    'ripen.attempt': 1,
  });
  expect(childrenOf(guarded)).toEqual([`select 'guard'`, `select 'transaction'`]);
  expect(attemptsAt('own trace').at(-1).links).toEqual(['b'.repeat(16)]);
  expect(attemptsAt('no trace').at(-1).links).toEqual([]);

  const batch = attempts.findLast(({ name }) => name === 'process batch');
  expect(batch).toMatchObject({ links: [request], attributes: { 'messaging.batch.message_count': 1 } });
  expect(childrenOf(batch)).toEqual([`select 'batch'`]);

  expect(child.stderr).toContain('overlapped');
  for (let index = 0; index < 60; index++) {
    expect(childrenOf(attemptsAt(`many-${index}`).at(-1))).toEqual([`select 'many-${index}'`]);
  }

  expect(attemptsAt('retried')).toMatchObject([
    { links: [request], status: { code: SpanStatusCode.ERROR }, attributes: { 'error.type': 'RangeError' } },
    { links: [request], status: { code: SpanStatusCode.UNSET }, attributes: { 'ripen.attempt': 2 } },
  ]);
  expect(childrenOf(attemptsAt('retried')[1])).toEqual(['send', `select 'commit'`]);
  expect(attemptsAt('snoozed').map(({ status }) => status.code)).toEqual([SpanStatusCode.UNSET, SpanStatusCode.UNSET]);
  expect(attemptsAt('dead').at(-1).status).toEqual({ code: SpanStatusCode.ERROR, message: 'never' });
});

test('a trace never makes a command invalid', () => {
  const trace = [{ name: 'traceparent', value: Buffer.alloc(55, 'a') }];
  const mintId = () => Buffer.alloc(16, 1);
  const full = toCommand(
    'schedule',
    { id: 'a', delay: '1s', headers: { h: 'x'.repeat(MAX_HEADER_BYTES - 1) } },
    0,
    mintId,
  );
  expect(() => checkCommand(withTrace(full, trace), 0)).not.toThrow();
  expect(withTrace(toCancelCommand('a', 0, mintId), trace).headers).toEqual([]);
});
