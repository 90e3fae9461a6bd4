/** Calls into users' handlers, under a time limit. */
import { formatDuration } from '../core/duration.js';
import { RipenError } from '../core/errors.js';
import { whileHandling } from '../core/handling.js';
import { idempotencyKey } from '../core/identity.js';
import type { Clock } from '../core/ports.js';
import type { DueReminder } from './handlers.js';
import type { RunRoute } from './routes.js';
import { conclude, fail, type Work } from './work.js';

export interface Caller {
  namespace: string;
  clock: Clock;
  random: () => number;
}

/** The call is still running, but nobody waits for it any more. */
export class TimedOut extends RipenError {
  override name = 'TimeoutError';

  constructor(timeoutMs: number) {
    super('timeout', `the handler took longer than its timeout of ${formatDuration(timeoutMs)}.`);
  }
}

/** Rejects with `TimedOut` if the call outlasts the limit, and with the reason if `interrupt` aborts. */
export function within<T>(
  clock: Clock,
  timeoutMs: number,
  call: () => T,
  interrupt?: AbortSignal,
): Promise<Awaited<T>> {
  return new Promise((resolve, reject) => {
    const finished = new AbortController();
    const deadline = clock.now() + timeoutMs;
    const watch = async () => {
      while (!finished.signal.aborted && clock.now() < deadline)
        await clock.sleep(deadline - clock.now(), finished.signal);
      if (!finished.signal.aborted) reject(new TimedOut(timeoutMs));
    };
    interrupt?.addEventListener('abort', () => {
      finished.abort('interrupted');
      reject(interrupt.reason);
    });
    void watch();
    void (async () => resolve(await call()))()
      .catch(reject)
      .then(() => finished.abort('finished'));
  });
}

/** Why an attempt was cut short through no fault of its own. It is made again, and counts as no failure. */
export class Interrupted extends RipenError {
  constructor(message: string) {
    super('closed', message);
  }
}

/** Makes one attempt at an outside effect, and leaves in `work` what is to be recorded. Never rejects. */
export async function runOutside(caller: Caller, work: Work, route: RunRoute, abort: AbortController): Promise<void> {
  const { clock, namespace, random } = caller;
  const { handler } = route;
  const reminder = work.reminder as DueReminder;
  const context = { idempotencyKey: idempotencyKey(work.delivery, work.rerun), signal: abort.signal };
  const attempt = async () => {
    if (handler.guard && !(await handler.guard(reminder, context))) return undefined;
    abort.signal.throwIfAborted();
    return { result: await (route.forward ? route.forward(work.delivery, context) : handler.run(reminder, context)) };
  };
  if (abort.signal.aborted) return;
  work.attempts++;
  try {
    const ran = await within(clock, route.timeoutMs, () => whileHandling(namespace, [reminder], attempt), abort.signal);
    conclude(work, ran ? 'delivered' : 'skipped');
    work.result = ran?.result;
    if (ran && handler.commit) work.effect = 'commit';
  } catch (error) {
    if (abort.signal.reason instanceof Interrupted) return;
    if (error instanceof TimedOut) abort.abort(error);
    fail(work, error, { nowMs: clock.now(), random });
  }
}
