/** The work of `ripen consume`: a consumer group whose handler prints each reminder, or posts it to a webhook. */

import { openService } from '../app/connect.js';
import type { Environment } from '../app/settings.js';
import { Interrupted } from '../consumers/attempts/calls.js';
import { checkConsumeOptions, joinGroup } from '../consumers/consumer.js';
import { webhook, webhookUrl } from '../consumers/destinations/webhook.js';
import { signingKeys } from '../consumers/destinations/webhook-signing.js';
import type { BatchHandler, DueReminder, Handler } from '../consumers/handlers.js';
import { invalidInput } from '../core/errors.js';
import { parseRate } from '../core/flow/rate.js';
import { parseDuration } from '../core/input/duration.js';
import { reminderJson } from '../core/input/payload-json.js';
import { installationChecks } from '../http/routes/health.js';
import type { Invocation } from './action.js';
import { toFlag } from './flags/settings.js';
import { printLines } from './output/output.js';
import { type ProbeFlags, withProbes } from './probes.js';

export interface ConsumeFlags extends ProbeFlags {
  group: string;
  from?: string;
  kind?: string[];
  rate?: string;
  lease?: string;
  moved?: boolean;
  observe?: boolean;
  webhook?: string;
  concurrency?: number;
  retry?: string[];
  timeout?: string;
  retryStatuses?: string[];
  passHeaders?: string[];
  proxy?: string;
}

const WEBHOOK_FLAGS = ['concurrency', 'retry', 'timeout', 'retryStatuses', 'passHeaders', 'proxy'] as const;
/** How long a stop waits for a reader that has stopped reading. */
const STOP_GRACE_MS = 2000;

export async function consume(invocation: Invocation<ConsumeFlags>): Promise<void> {
  const { connections, options, env, stopSignal } = invocation;
  const { group, from, lease, moved, observe, rate, kind: kinds = ['*'] } = options;
  if (kinds.length === 0) throw invalidInput('flags', '--kind is empty. Name a kind, or leave the flag out.');
  if (rate !== undefined) parseRate(rate, '--rate');
  const printer = new Printer();
  const chosen = options.webhook === undefined ? printer.handler(options) : poster(options, env);
  const handlers = Object.fromEntries(kinds.map((kind) => [kind, { ...chosen, rate }]));
  const consumer = options.webhook === undefined ? 'printer' : 'webhook';
  const settings = { ...checkConsumeOptions({ group, from, lease, moved, observe, handlers }), consumer } as const;
  const checks = installationChecks(connections, connections.names.ready('ordinary'));
  const metrics = async () => (await import('../ops/metrics.js')).renderMetrics(await connections.uncheckedRuntime());
  await withProbes(invocation, { checks, metrics }, async () => {
    const own = await openService(connections);
    try {
      const run = await joinGroup(await connections.runtime(), settings, from, own?.service);
      stopSignal().addEventListener('abort', () => printer.stop());
      connections.log.info({ group }, 'consuming');
      await run(printer.signal);
    } finally {
      await own?.stopRelay?.();
    }
  });
  if (printer.failure) throw printer.failure;
}

function poster(flags: ConsumeFlags, env: Environment): Handler {
  const { webhook: address, concurrency, timeout, retry: gaps, passHeaders, proxy = env.RIPEN_WEBHOOK_PROXY } = flags;
  const secret = env.RIPEN_WEBHOOK_SECRET;
  const url = webhookUrl(address, '--webhook');
  signingKeys(secret, 'RIPEN_WEBHOOK_SECRET');
  const retry = gaps?.join() === 'none' ? [] : gaps;
  for (const gap of retry ?? []) parseDuration(gap, '--retry');
  if (timeout !== undefined && parseDuration(timeout, '--timeout') === 0) {
    throw invalidInput('flags', '--timeout must be more than zero.');
  }
  return webhook({
    url,
    secret,
    concurrency,
    timeout,
    retry,
    passHeaders,
    proxy,
    retryStatuses: flags.retryStatuses?.map(Number),
  });
}

/**
 * Prints inside the ledger's transaction, so a line is out before it is recorded. A crash between the two prints it
 * again. If stdout fails, the consumer stops and the transaction rolls back, which costs its reminders no attempt.
 */
class Printer {
  readonly #stop = new AbortController();
  readonly signal = this.#stop.signal;
  readonly #waiting = new Set<() => void>();
  failure: unknown;

  handler(flags: ConsumeFlags): BatchHandler {
    const stray = WEBHOOK_FLAGS.find((name) => flags[name] !== undefined);
    if (stray)
      throw invalidInput('flags', `${toFlag(stray)} applies only to requests. Add --webhook, or leave it out.`);
    // A slow reader is backpressure, not a failure.
    return { timeout: '1d', transactionBatch: (reminders) => this.#print(reminders) };
  }

  stop(): void {
    this.#stop.abort();
    setInterval(() => {
      for (const giveUp of this.#waiting) giveUp();
    }, STOP_GRACE_MS).unref();
  }

  #print(reminders: DueReminder[]): Promise<void> {
    const lines = reminders.map((reminder) => {
      const { id, kind, dueAt, attempt } = reminder;
      return reminderJson({ id, kind, dueAt, attempt }, reminder);
    });
    return new Promise((resolve, reject) => {
      const giveUp = () => reject(new Interrupted('stdout takes no more.'));
      this.#waiting.add(giveUp);
      printLines(lines)
        .then(resolve, (error) => {
          this.failure ??= error;
          this.#stop.abort();
          giveUp();
        })
        .finally(() => this.#waiting.delete(giveUp));
    });
  }
}
