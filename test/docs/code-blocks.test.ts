import { expect, test } from 'vitest';
import { compile } from '../support/compile.js';
import { projectOf, samples } from './samples.js';

test('every TypeScript block in the docs compiles against the built package', async () => {
  const typed = samples.filter(({ language }) => language === 'ts');
  expect(typed.length).toBeGreaterThan(5);
  expect(await compile(projectOf(typed))).toBe('');
});
