import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';

const pages = ['.', 'docs', 'examples'].flatMap((folder) =>
  readdirSync(folder).flatMap((name) => (name.endsWith('.md') ? join(folder, name) : [])),
);

/** Each JavaScript or TypeScript block of the docs. Its code follows as many empty lines as keep its line numbers. */
export const samples = pages.flatMap((page) => {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^( *)```(ts|js)\n(.*?)^\1```/gms)].map(({ index, 2: language, 3: code }, number) => ({
    name: `${page.replace(/[\\/]/g, '-')}.${number + 1}`,
    language,
    code: '\n'.repeat(text.slice(0, index).split('\n').length) + code,
  }));
});

/** A TypeScript project of these samples. It lies inside the package, so that `ripen` resolves as it does for a user. */
export function projectOf(chosen, compilerOptions = {}) {
  mkdirSync('tmp', { recursive: true });
  const project = mkdtempSync('tmp/docs-');
  onTestFinished(() => rmSync(project, { recursive: true }));
  for (const { name, code } of chosen) writeFileSync(join(project, `${name}.ts`), code);
  const config = {
    extends: resolve('test/types/tsconfig.json'),
    compilerOptions: { moduleDetection: 'force', ...compilerOptions },
    files: [resolve('test/docs/names.d.ts'), ...chosen.map(({ name }) => `${name}.ts`)],
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify(config));
  return project;
}
