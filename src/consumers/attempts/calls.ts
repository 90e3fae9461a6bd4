/** Every call into users' code that may wait goes through here, and so has a time limit. */

import { RipenError } from '../../core/errors.js';
import { formatDuration } from '../../core/input/duration.js';
import { type Clock, LONGEST_TIMER_MS, type Logger } from '../../core/ports.js';
import { whileHandling } from '../../runtime/handling.js';
import { traceable } from '../../runtime/tracing.js';
import type { Adapter } from '../../store/user-transactions/adapter.js';
import type { Moment } from '../outcomes/work.js';
import type { Route } from '../routes.js';

export interface Caller {
  namespace: string;
  clock: Clock;
  log: Pick<Logger, 'warn'>;
  random: () => number;
  /** Named in spans. */
  group?: { settings: { name: string } };
  /** Makes the ORM's transaction that handlers get as `tx`. Without one they get a pg client. */
  adapter?: Adapter | undefined;
}

export interface CallLimit {
  route: Route;
  timeoutMs: number;
  /** What to call the code if it times out. Default: the handler. */
  what?: string;
  /** Ends the wait early, with its reason. */
  interruption?: Interruption;
}

/** The call is still running, but nobody waits for it any more. */
export class TimedOut extends RipenError {
  override name = 'TimeoutError';

  constructor({ what = 'the handler', timeoutMs }: CallLimit) {
    super('timeout', `${what} took longer than its timeout of ${formatDuration(timeoutMs)}.`);
  }
}

/** Why an attempt was cut short through no fault of its own. It is made again, and counts as no failure. */
export class Interrupted extends RipenError {
  constructor(message: string) {
    super('closed', message);
  }
}

/** An `AbortController` that makes its signal only when asked, since most calls never ask and it costs more than they do. */
export class Interruption {
  reason: Error | undefined;
  onAbort: ((reason: Error) => void) | undefined;
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.reason ??= reason;
    this.#controller?.abort(reason);
    this.onAbort?.(reason);
  }
}

export function momentOf({ clock, random }: Caller): Moment {
  return { nowMs: clock.now(), random };
}

/** Runs `call` on behalf of `reminders`. Rejects with `TimedOut` if it outlasts the limit. */
export function callUserCode<T>(
  { namespace }: Caller,
  limit: CallLimit,
  reminders: readonly { id: string }[],
  call: () => T,
): Promise<Awaited<T>> {
  const { route, timeoutMs, interruption } = limit;
  return new Promise((resolve, reject) => {
    const handling = { namespace, reminders, route, isOver: false };
    let timer: NodeJS.Timeout;
    const watch = (leftMs: number) => {
      const ring = () => (leftMs > LONGEST_TIMER_MS ? watch(leftMs - LONGEST_TIMER_MS) : reject(new TimedOut(limit)));
      timer = setTimeout(ring, Math.min(leftMs, LONGEST_TIMER_MS));
    };
    watch(timeoutMs);
    const end = () => {
      handling.isOver = true;
      clearTimeout(timer);
    };
    if (interruption) {
      interruption.onAbort = (reason) => {
        end();
        reject(reason);
      };
    }
    void (async () => resolve(await traceable(() => whileHandling(handling, call))))().catch(reject).then(end);
  });
}
