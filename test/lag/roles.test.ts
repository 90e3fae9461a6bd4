import { test } from 'vitest';
import { ROLES } from '../../src/core/roles.js';
import { behindMs, underLoad } from './outage.js';

const MAX_MS = 2000;

test.concurrent.for(ROLES)('lag names the %s role when it stops under load', async (role, context) => {
  const { expect } = context;
  const { lagWhen, sql, stop } = await underLoad(role, context);
  await lagWhen(MAX_MS, ({ verdict }) => expect(verdict.status).toBe('ok'));
  await stop();

  const blamed = ({ verdict }) => verdict.findings.filter(({ severity }) => severity !== 'note').map((f) => f.stage);
  const lag = await lagWhen(MAX_MS, (lag) => {
    expect(behindMs(lag, role)).toBeGreaterThan(MAX_MS);
    expect(blamed(lag)).toEqual([role]);
  });
  const delaysDelivery = role !== 'catalog' && role !== 'janitor';
  expect(lag.verdict).toMatchObject({ stage: role, status: delaysDelivery ? 'critical' : 'warning' });
  expect(lag.verdict.findings[0].advice).toContain(`ripen serve --roles ${role}`);

  // A process that hangs still counts as running, so only the figures can tell.
  await sql(`insert into {ns}.processes values ('hung', 'host', $1, 0, {ns}.now_ms() + 600000)`, [[role]]);
  await lagWhen(MAX_MS, (lag) => expect(blamed(lag)).toEqual(delaysDelivery ? [role] : []));
});
