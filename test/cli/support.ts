import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Runs the command line with no servers named. */
export function bare(args, env = {}): Promise<{ code: unknown; stdout: string; stderr: string }> {
  const unset = { KAFKA_BROKERS: '', DATABASE_URL: '', RIPEN_WEBHOOK_SECRET: '' };
  return new Promise((resolve) => {
    execFile(process.execPath, [CLI, ...args], { env: { ...process.env, ...unset, ...env } }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** Waits for a child of `install()`, and returns its stdout. Throws its stderr unless it exits with 0. */
export async function succeed(child) {
  const code = await child.exited;
  if (code !== 0) throw new Error(`exit ${code}: ${child.stderr}`);
  return child.stdout;
}

/** The complete lines of some output, parsed. */
export const jsonLines = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
