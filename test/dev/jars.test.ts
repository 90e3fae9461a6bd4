import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { kafkaJars } from '../../src/dev/jars.js';

let home: string;
let cache: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), 'ripen-jars-'));
  cache = join(home, 'ripen');
  vi.stubEnv('XDG_CACHE_HOME', home);
  vi.stubEnv('PATH', home + delimiter + process.env.PATH);
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

function mavenDoes(script: string) {
  writeFileSync(join(home, 'mvn'), `#!/bin/sh\nmkdir out && touch out/mine.jar\n${script}\n`, { mode: 0o755 });
}

test('a failed download says why and caches nothing, and a good one is not repeated', async () => {
  mavenDoes('echo "[ERROR] connection reset"; exit 1');
  await expect(kafkaJars({ version: '1.2.3' })).rejects.toThrow(/Kafka 1\.2\.3 .*mvn failed.\n.*connection reset/);
  expect(readdirSync(cache)).toEqual([]);

  mavenDoes('');
  expect(await kafkaJars({ version: '1.2.3' })).toBe(join(cache, 'kafka-1.2.3', '*'));
  mavenDoes('exit 1');
  await kafkaJars({ version: '1.2.3' });
  expect(readdirSync(cache, { recursive: true })).toEqual(['kafka-1.2.3', 'kafka-1.2.3/mine.jar']);
});

test("the loser of a race uses the winner's entry", async () => {
  mavenDoes('mkdir ../kafka-1.2.3 && touch ../kafka-1.2.3/theirs.jar');
  await kafkaJars({ version: '1.2.3' });
  expect(readdirSync(cache, { recursive: true })).toEqual(['kafka-1.2.3', 'kafka-1.2.3/theirs.jar']);
});
