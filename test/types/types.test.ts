import { expect, test } from 'vitest';
import { compile } from '../support/compile.js';

test('the public types accept right usage, and refuse wrong usage', async () => {
  expect(await compile('test/types')).toBe('');
});
