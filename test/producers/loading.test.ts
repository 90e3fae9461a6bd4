import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { install } from '../support/installation.js';
import { servers } from '../support/servers.js';

const PROGRAM = fileURLToPath(new URL('programs/first-send.mjs', import.meta.url));

test.for([
  ['no registry', {}],
  ['a registry', { schemaRegistryUrl: servers.registryUrl }],
])('with %s, a producer loads a few files, and no package or addon', async ([, settings], { onTestFinished }) => {
  const { env } = await install({ finished: onTestFinished, partitions: 1, tiers: ['5s'], settings });
  const { stdout } = await promisify(execFile)(process.execPath, [PROGRAM], { env });
  const loaded = JSON.parse(stdout).map((url) => url.replace(/^.*?\/(?=(dist|node_modules|programs)\/)/, ''));
  expect(loaded.sort()).toEqual([
    'dist/kafka/codec/batch-layout.js',
    'dist/kafka/codec/native.js',
    'dist/lazy.cjs',
    'dist/library/index.js',
    'dist/library/producer.js',
    'dist/library/rolldown-runtime.js',
    'dist/package-files.cjs',
    'programs/first-send.mjs',
  ]);
});
