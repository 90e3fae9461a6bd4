import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const RULES = fileURLToPath(new URL('../../ops/alerts.yml', import.meta.url));

/** Resolves with its output, and rejects with it if promtool fails or is not installed. */
export function promtool(args: string[], input = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile('promtool', args, (error, stdout, stderr) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout + stderr),
    );
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** Runs promtool on a file with this content. YAML takes JSON. */
export async function promtoolOn(args: string[], content: object): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'ripen-alerts-'));
  try {
    await writeFile(join(folder, 'input.yml'), JSON.stringify(content));
    return await promtool([...args, join(folder, 'input.yml')]);
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** Holds a scrape's values for 12 minutes, and rejects unless exactly these `[alert, role]` are then firing. */
export function expectFiring(scrape: string, firing: string[][]): Promise<string> {
  const samples = [...scrape.matchAll(/^(ripen_.*) (\S+)$/gm)];
  const expected = firing.map(([alert, role]) => ({ labels: `{alertname="${alert}",role="${role}"}`, value: 1 }));
  const expr = 'group by (alertname, role) (ALERTS{alertstate="firing"})';
  const test = {
    interval: '1m',
    input_series: samples.map(([, series, value]) => ({ series, values: `${value}+0x12` })),
    promql_expr_test: [{ expr, eval_time: '12m', exp_samples: expected }],
  };
  return promtoolOn(['test', 'rules'], { rule_files: [RULES], evaluation_interval: '1m', tests: [test] });
}
