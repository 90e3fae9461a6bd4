/** An operator who keeps replaying the last few seconds with the command line, whatever faults are going on. */
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { until } from './waiting.mjs';

const COHORT_SIZE = 12;
const GAP_MS = 10_000;
// Well within the history, after which `ready` no longer has the range.
const LONGEST_RANGE_MS = 6000;

/** The first group fills gaps, of which it has none. The second runs the effects of one kind again. */
export function startReplays({ cli, env, send, audit, groups, isPaused }) {
  const replays = [];
  const stopping = new AbortController();

  async function ripen(...args) {
    const options = { env: { ...process.env, ...env }, timeout: 20_000, killSignal: 'SIGKILL' };
    const { stdout } = await promisify(execFile)(process.execPath, [cli, ...args, '--json'], options);
    return stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  /** One that comes with a warning may do less than was asked, so it stays `unknown`. */
  async function replay(request) {
    const { group, fromMs, toMs, kind } = request;
    const range = ['--from', new Date(fromMs).toISOString(), '--to', new Date(toMs).toISOString()];
    const args = ['--group', group, ...range, ...(kind ? ['--kind', kind, '--rerun'] : []), '--detach', '--execute'];
    const [answer] = await ripen('replay', ...args).catch(() => []);
    const acked = answer?.warnings.length === 0;
    replays.push({ ...request, rerun: kind !== undefined, status: acked ? 'acked' : 'unknown' });
    return acked;
  }

  /** Resolves with whether both replays began, over a range that holds a cohort which had been delivered. */
  async function round(number) {
    const ids = Array.from({ length: COHORT_SIZE }, (_, index) => `probe-replayed-${number}:${index}`);
    const fromMs = Date.now();
    if (!(await send({ op: 'schedule', ids, version: 1, kind: 'replayed', dueMs: fromMs }))) return false;
    const arrived = async () => (await audit.probeEffects(ids)) >= ids.length * groups.length;
    const hasArrived = await until('a cohort', arrived, LONGEST_RANGE_MS).catch(() => false);
    const range = { fromMs, toMs: Date.now() };
    const begun = [{ group: groups[0] }, { group: groups[1], kind: 'replayed' }].map((r) => replay({ ...r, ...range }));
    return (await Promise.all(begun)).every(Boolean) && hasArrived;
  }

  let rounds = 0;
  const loop = (async () => {
    while (!stopping.signal.aborted) {
      if (!isPaused()) await round(rounds++);
      await sleep(GAP_MS, undefined, { signal: stopping.signal }).catch(() => {});
    }
  })();
  function stop() {
    stopping.abort();
    return loop;
  }

  return {
    stop,
    /** Resolves with every replay that was asked for. They are `finished` if the groups read them all in time. */
    async finish(patienceMs) {
      await stop();
      // Faults may have spoiled every earlier round.
      await until('a replay', () => round(rounds++), patienceMs).catch(() => {});
      const areRead = async () => (await ripen('replay', 'list')).every(({ read, records }) => read === records);
      const finished = await until('the replays', areRead, patienceMs).catch(() => false);
      return replays.map((each) => ({ ...each, finished }));
    },
  };
}
