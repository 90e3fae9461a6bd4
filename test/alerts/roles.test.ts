import { test } from 'vitest';
import { renderMetrics } from '../../src/ops/metrics.js';
import { behindMs, underLoad } from '../ops/lag/outage.js';
import { expectFiring } from './promtool.js';

// Past the rules' 30 s, by enough that those who wait for the role are past it too.
const OUTAGE_MS = 35_000;

const FIRING = {
  router: ['RipenRoleDown', 'RipenWatermarkStalled', 'RipenStageOverdue'],
  relay: ['RipenRoleDown', 'RipenWatermarkStalled', 'RipenStageOverdue'],
  tier: ['RipenRoleDown', 'RipenStageOverdue'],
  release: ['RipenRoleDown', 'RipenStageOverdue'],
  scanner: ['RipenRoleDown', 'RipenStageOverdue'],
  targets: ['RipenRoleDown'],
  catalog: ['RipenUpkeepRoleDown'],
  janitor: ['RipenUpkeepRoleDown'],
};

test.concurrent.for(Object.keys(FIRING))(
  'the alerts name the %s role, and no other',
  { timeout: 240_000 },
  async (role, context) => {
    const { expect } = context;
    const { lagWhen, rt, stop } = await underLoad(role, context);
    const healthy = await lagWhen(({ verdict }) => expect(verdict.status).toBe('ok'));
    await expectFiring(await renderMetrics(rt, { lag: healthy }), []);

    await stop();
    const outageMs = role === 'targets' || role === 'catalog' ? 0 : OUTAGE_MS;
    // On a busy machine another stage can be truly late for a moment, which outranks a missing catalog.
    const lag = await lagWhen((lag) => {
      expect(behindMs(lag, role)).toBeGreaterThan(outageMs);
      expect(lag.verdict.stage).toBe(role);
    });
    const firing = FIRING[role].map((alert) => [alert, role]);
    await expectFiring(await renderMetrics(rt, { lag }), firing);
  },
);
