import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { findDevStack, publishDevStack } from '../../src/app/dev-stack-file.js';

const stack = { brokers: ['127.0.0.1:1'], databaseUrl: 'postgres://127.0.0.1:2/db', namespace: 'ripen' };
let home: string;
let file: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), 'ripen-state-'));
  file = join(home, 'ripen', 'dev-stack.json');
  vi.stubEnv('XDG_STATE_HOME', home);
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

test('a published stack is private to its user, and found until it is withdrawn', () => {
  expect(findDevStack()).toBeUndefined();
  const unpublish = publishDevStack(stack);
  expect(findDevStack()).toEqual(stack);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  unpublish();
  expect(existsSync(file)).toBe(false);
});

test.each([
  ['is dead', () => ({ pid: spawnSync('true').pid })],
  ['only shares its pid with a live one', () => ({ started: 'another time' })],
])('a stack whose process %s is not found', (_, change) => {
  publishDevStack(stack);
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), ...change() }));
  expect(findDevStack()).toBeUndefined();
});

test.each(['', 'null', '{"pid":1}'])('a damaged file, %j, is no stack', (text) => {
  publishDevStack(stack);
  writeFileSync(file, text);
  expect(findDevStack()).toBeUndefined();
});
