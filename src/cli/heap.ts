/** Sets V8's heap up for a command that streams. Only Ripen's own processes do this, and never an application's. */
import { setFlagsFromString } from 'node:v8';

const FLAG = '--max-semi-space-size';
const EARLIER_DEFAULT_MB = 16;

/** Call before anything is opened or read. */
export function tuneHeap(): void {
  limitYoungHeap();
  // V8 sees a batch's objects survive a collection, and from then on makes them among the old ones, where they cost
  // much more to collect. That is a fifth of what `serve` spends on a burst.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Left alone, V8 goes through a small heap five times a second under load, since buffers count as its growth.
  setFlagsFromString('--heap-growing-percent=200');
}

/**
 * From Node 23 on, V8 lets its space for new objects grow to 192 MB under load, which more than doubles the memory of a
 * command that streams. Only a flag at start-up can limit that, so the process replaces itself, keeping its id.
 */
function limitYoungHeap(): void {
  const { execve } = process as { execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never };
  const isChosen = [...process.execArgv, process.env.NODE_OPTIONS ?? ''].some((flags) => /semi.space/.test(flags));
  // A channel to a parent, as process managers use, would not survive.
  const canReplace = execve && process.platform !== 'win32' && !process.send;
  if (!canReplace || isChosen || Number.parseInt(process.versions.node, 10) < 23) return;
  const args = [process.execPath, `${FLAG}=${EARLIER_DEFAULT_MB}`, ...process.execArgv, ...process.argv.slice(1)];
  execve(process.execPath, args, process.env);
}
