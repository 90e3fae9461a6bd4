import { defineConfig } from 'vitest/config';
import { closingLine } from './test/support/closing-line.js';

/** Suites that need more than Kafka, Postgres and a registry. Each is run by `npm run test:<name>`. */
const EXTRA_SUITES = ['clients', 'browser', 'secured', 'alerts', 'package', 'nextjs', 'upgrade'];

/** Tests that kill or replace servers, topics and processes, and so take the most time. `npm run test:outages` runs them. */
const OUTAGES = [
  'test/app/drill.test.ts',
  'test/dev/stack.test.ts',
  'test/flow/{binding,clock-steps,crashes,new-kafka,recreated-topics}.test.ts',
  'test/kafka/consume/{reader,truncation}.test.ts',
  'test/ops/lag/roles.test.ts',
  'test/processors/janitor/{replicas,retention}.test.ts',
  'test/processors/router/leaders.test.ts',
];

/** Tests of what is built around delivery: commands, HTTP, files, adapters and examples. `npm run test:tools` runs them. */
const TOOLS = ['test/{adapters,cli,dev,docs,examples,files,http,ops}/**/*.test.ts'];

const shared = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000, interval: 50 } },
  experimental: { fsModuleCache: true },
};

export default defineConfig({
  test: {
    ...shared,
    // More workers than cores pays, because these tests mostly wait for due times.
    maxWorkers: 4,
    globalSetup: 'test/support/global-setup.ts',
    // At a terminal, the live summary would draw over the launcher's question, and over sudo's.
    reporters: [['default', { summary: false }], closingLine],
    teardownTimeout: 30_000,
    projects: [
      {
        test: {
          ...shared,
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: [...[...EXTRA_SUITES, 'faults'].map((name) => `test/${name}/**`), ...OUTAGES, ...TOOLS],
        },
      },
      { test: { ...shared, name: 'tools', include: TOOLS, exclude: OUTAGES } },
      { test: { ...shared, name: 'outages', include: OUTAGES } },
      ...EXTRA_SUITES.map((name) => ({ test: { ...shared, name, include: [`test/${name}/**/*.test.ts`] } })),
    ],
  },
});
