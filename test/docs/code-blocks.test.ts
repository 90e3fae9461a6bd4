import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { compile } from '../support/compile.js';

/** Each TypeScript block of a page, after as many empty lines as keep its line numbers. */
function blocksOf(page: string): string[] {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^( *)```(?:ts|typescript)\n(.*?)^\1```/gms)].map(
    (match) => '\n'.repeat(text.slice(0, match.index).split('\n').length) + match[2],
  );
}

test('every TypeScript block in the docs compiles against the built package', async () => {
  const pages = ['.', 'docs', 'examples'].flatMap((folder) =>
    readdirSync(folder).flatMap((name) => (name.endsWith('.md') ? join(folder, name) : [])),
  );
  // Inside the package, so that `ripen` resolves as it does for a user.
  mkdirSync('tmp', { recursive: true });
  const project = mkdtempSync('tmp/docs-');
  onTestFinished(() => rmSync(project, { recursive: true }));
  const files = pages.flatMap((page) =>
    blocksOf(page).map((code, index) => {
      const file = `${page.replace(/[\\/]/g, '-')}.${index + 1}.ts`;
      writeFileSync(join(project, file), code);
      return file;
    }),
  );
  const config = {
    extends: resolve('test/types/tsconfig.json'),
    compilerOptions: { moduleDetection: 'force' },
    files: [resolve('test/docs/names.d.ts'), ...files],
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify(config));

  expect(files.length).toBeGreaterThan(5);
  expect(await compile(project)).toBe('');
});
