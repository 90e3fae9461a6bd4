/** Every call into users' code that may wait goes through here, and so has a time limit. */

import { RipenError } from '../../core/errors.js';
import { formatDuration } from '../../core/input/duration.js';
import { type Clock, LONGEST_TIMER_MS, type Logger } from '../../core/ports.js';
import { type Handling, whileHandling } from '../../runtime/handling.js';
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

/** A call that is under way. It is an object, and not closures, because a drain makes one for each reminder. */
class Call<T> implements Handling {
  isOver = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly namespace: string,
    readonly reminders: readonly { id: string }[],
    readonly route: Route,
    private readonly resolve: (result: T) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  watch(limit: CallLimit, leftMs: number): void {
    this.#timer = setTimeout(Call.#ring, Math.min(leftMs, LONGEST_TIMER_MS), this, limit, leftMs);
  }

  static #ring<T>(call: Call<T>, limit: CallLimit, leftMs: number): void {
    if (leftMs > LONGEST_TIMER_MS) call.watch(limit, leftMs - LONGEST_TIMER_MS);
    else call.reject(new TimedOut(limit));
  }

  readonly succeed = (result: T): void => {
    this.#end();
    this.resolve(result);
  };

  readonly fail = (error: unknown): void => {
    this.#end();
    this.reject(error);
  };

  #end(): void {
    this.isOver = true;
    clearTimeout(this.#timer);
  }
}

/** Runs `code` on behalf of `reminders`. Rejects with `TimedOut` if it outlasts the limit. */
export function callUserCode<T>(
  { namespace }: Caller,
  limit: CallLimit,
  reminders: readonly { id: string }[],
  code: () => T,
): Promise<Awaited<T>> {
  return new Promise((resolve, reject) => {
    const call = new Call<Awaited<T>>(namespace, reminders, limit.route, resolve, reject);
    call.watch(limit, limit.timeoutMs);
    if (limit.interruption) limit.interruption.onAbort = call.fail;
    try {
      Promise.resolve(traceable(() => whileHandling(call, code))).then(call.succeed, call.fail);
    } catch (error) {
      call.fail(error);
    }
  });
}
