/**
 * `schedule`, `scheduleMany`, `replace` and `cancel`. Each checks its input and hands commands to a sink, which is
 * Kafka or, with `{ tx }`, the outbox in the caller's transaction.
 */

import { invalidInput, isRipenError, RipenError } from '../core/errors.js';
import { checkFields } from '../core/input/bad-input.js';
import { toCancelCommand, toCommand } from '../core/input/command.js';
import { chunks } from '../core/lists.js';
import type { Command } from '../core/model.js';
import type { Clock } from '../core/ports.js';
import { noteOwnId, refuseOutsideTransaction } from '../runtime/handling.js';
import { activeTrace, withTrace } from '../runtime/tracing.js';
import type { CallerTransaction } from '../store/user-transactions/caller-transaction.js';
import { CallOrder, type Sink } from './call-order.js';
import { commandBytes } from './sender.js';

export interface CommandOptions<Tx = CallerTransaction> {
  /** A pg client in an open transaction, or with an adapter the ORM's. The command commits or rolls back with it. */
  tx?: CallerTransaction | Tx | undefined;
}

export type { Sink };

export interface ProducerParts {
  namespace: string;
  clock: Clock;
  mintId: () => Buffer;
  sinkFor(tx: unknown): Sink;
}

const BATCH = { count: 6000, bytes: 2 << 20 };
const BATCHES_IN_FLIGHT = 3;
// How long an item from a slow source may wait for its batch to fill.
const LINGER_MS = 20;
const OPTIONS = new Set(['tx']);
// Of pg's and Drizzle's, of Kysely's, and of Prisma's.
const SIGNS_OF_TX = ['query', 'isTransaction', '$queryRaw'];

export class Producer {
  readonly order = new CallOrder();

  constructor(private readonly parts: ProducerParts) {}

  async put(verb: 'schedule' | 'replace', input: unknown, options: CommandOptions | undefined): Promise<void> {
    const command = this.#command(verb, input, this.parts.clock.now());
    return this.order.send([command], this.#sink(options));
  }

  async cancel(input: unknown, options: CommandOptions | undefined): Promise<void> {
    const command = toCancelCommand(input, this.parts.clock.now(), this.parts.mintId);
    noteOwnId(this.parts.namespace, command);
    return this.order.send([command], this.#sink(options));
  }

  /**
   * Runs `reschedule` or `erase` in its place among the calls. `what` is as for `cancel`, and `work` gets that cancel,
   * and the sink beneath the order.
   */
  async change<T>(call: 'reschedule' | 'erase', what: unknown, work: (send: Sink, cancel: Command) => Promise<T>) {
    const { clock, mintId, namespace, sinkFor } = this.parts;
    const cancel = toCancelCommand(what, clock.now(), mintId);
    const wayOut = call === 'erase' ? 'Call it from a run handler.' : 'Use replace with { tx }, or a run handler.';
    refuseOutsideTransaction(namespace, call, wayOut);
    const send = sinkFor(undefined);
    return this.order.inTurn([cancel], () => work(send, cancel));
  }

  async scheduleMany(inputs: Iterable<unknown> | AsyncIterable<unknown>, options: CommandOptions | undefined) {
    const sink = this.#sink(options);
    if (Array.isArray(inputs)) {
      const nowMs = this.parts.clock.now();
      const commands = inputs.map((input, index) => this.#item(input, index, nowMs));
      const batches = [...chunks(commands, BATCH, commandBytes)];
      if (batches.length > 1) await this.order.inTurn(commands, () => sendBatches(batches, sink));
      else if (batches.length > 0) await this.order.send(commands, sink);
      return commands.length;
    }
    if (
      typeof inputs !== 'object' ||
      inputs === null ||
      !(Symbol.iterator in inputs || Symbol.asyncIterator in inputs)
    ) {
      throw invalidInput('reminders', 'scheduleMany takes an array, an iterable or an async iterable of reminders.');
    }
    return this.#stream(inputs, (commands) => this.order.send(commands, sink));
  }

  async #stream(inputs: Iterable<unknown> | AsyncIterable<unknown>, sink: Sink): Promise<number> {
    const { clock } = this.parts;
    const window = new SendWindow(sink);
    let batch: Command[] = [];
    let bytes = 0;
    let count = 0;
    let nowMs = 0;
    const flush = () => {
      if (batch.length > 0) window.add(batch);
      batch = [];
      bytes = 0;
    };
    /** Returns whether the batch is full. */
    const add = (input: unknown) => {
      if (batch.length === 0) {
        nowMs = clock.now();
        const started = batch;
        void clock.sleep(LINGER_MS).then(() => batch === started && flush());
      }
      const command = this.#item(input, count++, nowMs);
      batch.push(command);
      bytes += commandBytes(command);
      if (batch.length >= BATCH.count || bytes >= BATCH.bytes) flush();
      return window.mustWait;
    };
    try {
      // `for await` over a plain iterable would cost a promise per item.
      if (Symbol.iterator in inputs) {
        for (const input of inputs) if (add(input)) await window.room();
      } else for await (const input of inputs) if (add(input)) await window.room();
    } finally {
      flush();
      await window.drain();
    }
    return count;
  }

  #item(input: unknown, index: number, nowMs: number): Command {
    try {
      return this.#command('schedule', input, nowMs);
    } catch (error) {
      if (!isRipenError(error)) throw error;
      throw new RipenError(error.code, `reminder ${index}: ${error.message}`, { field: `${index}.${error.field}` });
    }
  }

  #command(verb: 'schedule' | 'replace', input: unknown, nowMs: number): Command {
    const command = toCommand(verb, input, nowMs, this.parts.mintId);
    noteOwnId(this.parts.namespace, command);
    return command;
  }

  /** Gives each reminder the trace that is active at the call. */
  #sink(options: CommandOptions | undefined): Sink {
    const sink = this.#destination(options);
    const trace = activeTrace();
    return trace.length === 0 ? sink : (commands) => sink(commands.map((command) => withTrace(command, trace)));
  }

  #destination(options: CommandOptions | undefined = {}): Sink {
    // A client passed bare would otherwise go to Kafka, outside the transaction that the caller meant.
    if (typeof options !== 'object' || options === null || SIGNS_OF_TX.some((sign) => sign in options)) {
      throw invalidInput('options', 'options must be an object such as { tx }.');
    }
    checkFields(options, OPTIONS);
    if (options.tx === undefined) {
      refuseOutsideTransaction(this.parts.namespace, 'a command without { tx }', "Pass { tx }, the handler's own.");
    }
    return this.parts.sinkFor(options.tx);
  }
}

/** Sends batches with backpressure. Resolves when all are safe. */
export async function sendBatches(batches: Iterable<Command[]> | AsyncIterable<Command[]>, sink: Sink): Promise<void> {
  const window = new SendWindow(sink);
  try {
    for await (const batch of batches) {
      window.add(batch);
      await window.room();
    }
  } finally {
    await window.drain();
  }
}

/** A few batches in flight, and the first failure among them. */
class SendWindow {
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #errors: unknown[] = [];

  constructor(private readonly sink: Sink) {}

  get mustWait(): boolean {
    return this.#inFlight.size >= BATCHES_IN_FLIGHT || this.#errors.length > 0;
  }

  add(batch: readonly Command[]): void {
    if (this.#errors.length > 0) return;
    const sent: Promise<unknown> = this.sink(batch)
      .catch((error) => this.#errors.push(error))
      .then(() => this.#inFlight.delete(sent));
    this.#inFlight.add(sent);
  }

  async room(): Promise<void> {
    while (this.#inFlight.size >= BATCHES_IN_FLIGHT) await Promise.race(this.#inFlight);
    if (this.#errors.length > 0) throw this.#errors[0];
  }

  async drain(): Promise<void> {
    await Promise.all(this.#inFlight);
    await this.room();
  }
}
