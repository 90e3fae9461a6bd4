import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MUTANTS } from '../faults/patches.mjs';

test.each(Object.entries(MUTANTS))('the patches of the mutant %s fit the build', (_, { patches }) => {
  for (const { file, find } of patches) {
    const text = readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8');
    expect(text.split(find), `${file}: ${find}`).toHaveLength(2);
  }
});
