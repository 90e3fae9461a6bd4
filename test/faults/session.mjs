/** What the harness's commands share: a folder, a build, a cluster, and the closing line. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { copyBuild } from './rig/build.mjs';
import { startCluster } from './rig/cluster.mjs';

/** The flags that choose the Kafka, for `parseArgs`. */
export const KAFKA_FLAGS = { kafka: { type: 'string' }, zookeeper: { type: 'boolean' } };

export function positive(name, text) {
  if (Number(text) > 0) return Number(text);
  console.error(`--${name} must be a number above zero.`);
  process.exit(2);
}

/** `work` calls `tally(passed)` for each of its checks. Exits with 1, keeping the logs, unless all passed. */
export async function session(clusterOptions, work) {
  const dir = mkdtempSync(join(tmpdir(), 'ripen-faults-'));
  const counts = { passed: 0, failed: 0 };
  const tally = (passed) => counts[passed ? 'passed' : 'failed']++;
  let cluster;
  try {
    const build = copyBuild(join(dir, 'build'));
    cluster = await startCluster(build, clusterOptions);
    await work({ dir, build, cluster, tally });
  } catch (error) {
    console.error(error);
    tally(false);
  }
  await cluster?.stop();
  if (counts.failed === 0) rmSync(dir, { recursive: true });
  else console.log(`The logs are in ${dir}`);
  console.log(`${counts.passed} passed, ${counts.failed} failed`);
  process.exit(counts.failed === 0 && counts.passed > 0 ? 0 : 1);
}
