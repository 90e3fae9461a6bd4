import { once } from 'node:events';
import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** npm and npx pass on the Ctrl-C that the terminal has already sent to the whole process group. */
const ECHO_MS = 300;

let stop: AbortController | undefined;

/** Aborts at the first SIGINT or SIGTERM, and a second exits at once. Until it is asked for, the first one exits. */
export function stopSignal(): AbortSignal {
  if (stop) return stop.signal;
  const controller = new AbortController();
  let firstAt: number | undefined;
  for (const name of SIGNALS) {
    process.on(name, () => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > ECHO_MS) process.exit(128 + constants.signals[name]);
      controller.abort();
    });
  }
  stop = controller;
  return controller.signal;
}

/** Resolves when the signal aborts, and keeps the process alive until then. */
export async function aborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return;
  const alive = setInterval(() => {}, 3_600_000);
  await once(signal, 'abort');
  clearInterval(alive);
}
