import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../files/support.js';
import { brokenLinks } from '../support/links.js';

test('every link in the docs leads somewhere', () => {
  expect(brokenLinks('.')).toEqual([]);
});

test('a missing file or heading is found, on a linked page too', () => {
  const root = scratchFolder();
  writeFileSync(join(root, 'README.md'), '[a](a.md#the-tx-rule) [b](b.md)');
  writeFileSync(join(root, 'a.md'), '# The `tx` rule\n[c](#gone)');
  expect(brokenLinks(root)).toEqual(['README.md: b.md', 'a.md: #gone']);
});

test('every source file that the architecture names is there', () => {
  const named = readFileSync('src/ARCHITECTURE.md', 'utf8').match(/(?<=`)src\/[\w./-]+(?=`)/g);
  expect(named.length).toBeGreaterThan(10);
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
});
