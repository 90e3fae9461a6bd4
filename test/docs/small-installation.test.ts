import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { changeLadder, FINAL, holdMs, nextStop } from '../../src/core/flow/ladder.js';
import { parseDuration } from '../../src/core/input/duration.js';
import { Names } from '../../src/core/names.js';
import { topicSpecs } from '../../src/ops/topics/topics.js';

function hops(ladder, remainingMs) {
  const tierMs = nextStop(ladder, remainingMs);
  return tierMs === FINAL ? 0 : 1 + hops(ladder, remainingMs - holdMs(tierMs));
}

function meanAndMost(ladder, seconds) {
  const counts = Array.from({ length: seconds }, (_, index) => hops(ladder, (index + 1) * 1000));
  return `${(counts.reduce((a, b) => a + b) / seconds).toFixed(1)}, ${Math.max(...counts)}`;
}

test("the manual's partitions and hops are those of the ladder", () => {
  const rows = [
    ...readFileSync('docs/production.md', 'utf8').matchAll(/^\| `--partitions (\d)(?: --tiers (\S+))?.*?\|(.*)\|$/gm),
  ];
  expect(rows).toHaveLength(3);
  for (const [, partitions, tiers, cells] of rows) {
    const ladder = changeLadder(undefined, { tiersMs: tiers?.split(',').map((tier) => parseDuration(tier, 'tiers')) });
    const specs = topicSpecs(new Names('ripen'), ladder, { partitions: Number(partitions), replicationFactor: 3 });
    const total = specs.reduce((sum, spec) => sum + spec.partitions, 0);
    const figures = [total, hops(ladder, 900_000), meanAndMost(ladder, 3600), meanAndMost(ladder, 6 * 3600)];
    expect(cells.split('|').map((cell) => cell.trim())).toEqual(figures.map(String));
  }
});
