import type { Reporter } from 'vitest/node';

/** Ends a run with `N passed, N failed`. A file that did not load, a failed hook and an unhandled error each count. */
export const closingLine: Reporter = {
  onTestRunEnd(modules, unhandledErrors) {
    const count = (state: 'passed' | 'failed' | 'skipped') =>
      modules.flatMap((module) => [...module.children.allTests(state)]).length;
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const failed = count('failed') + suites.filter((suite) => suite.errors().length).length + unhandledErrors.length;
    const skipped = count('skipped');
    console.log(`${count('passed')} passed, ${failed} failed${skipped ? `, ${skipped} skipped` : ''}`);
  },
};
