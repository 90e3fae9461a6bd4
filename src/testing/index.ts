/** `ripen/testing`: the client, with no servers and a clock that the test moves. */

import { randomBytes } from 'node:crypto';
import type { ClientBase } from 'pg';
import type { AnyKinds, Ripen } from '../app/api.js';
import { systemClock } from '../app/clock.js';
import { invalidInput, RipenError } from '../core/errors.js';
import { checkFields } from '../core/input/bad-input.js';
import { isPreview, toErasureTarget } from '../core/input/changes.js';
import { parseDuration } from '../core/input/duration.js';
import type { Duration, Instant } from '../core/input/fields.js';
import { parseInstant } from '../core/input/instant.js';
import { checkText, MAX_ID_BYTES } from '../core/input/limits.js';
import { commandIds } from '../producers/command-ids.js';
import { Producer } from '../producers/producer.js';
import type { ServiceDatabase } from '../store/user-transactions/adapter.js';
import { erase, previewErasure, reschedule } from './changes.js';
import { chooseDatabase } from './database.js';
import { Simulation } from './simulation.js';
import { listOf, storyOf } from './story.js';
import { Timeline } from './timeline.js';
import { type TestDatabase, Transactions } from './transactions.js';
import {
  showDeadLetters,
  showDeliveries,
  showReminder,
  type TestDeadLetter,
  type TestDelivery,
  type TestReminder,
} from './views.js';
import { type TestEvent, TestWatchers } from './watchers.js';

export type { TestDatabase, TestDeadLetter, TestDelivery, TestEvent, TestReminder };

export interface TestOptions<Tx = ClientBase> {
  /** The time at which the test starts. Default: the present. */
  now?: Instant | undefined;
  /** What handlers get as `tx`, inside BEGIN and COMMIT or ROLLBACK. It needs none of Ripen's tables. */
  database?: TestDatabase | undefined;
  /** In place of `database`: what the real client is given, a URL, a pg pool or an adapter. It needs no `setup`. */
  serviceDatabase?: ServiceDatabase<Tx> | undefined;
  /**
   * Calls each transactional handler first in a transaction that rolls back, as a real group may at any time.
   * Default: true for a `serviceDatabase`, or a `database` that is a pg pool or client, which can undo that call.
   */
  callTwice?: boolean | undefined;
}

export interface TestRipen<Kinds = AnyKinds, Tx = ClientBase> extends Ripen<Kinds, Tx> {
  /** Moves time on, running every handler, retry and occurrence at its own moment. Nothing fires at any other time. */
  advance(by: Duration): Promise<void>;
  /** As `advance`, up to and including an instant. */
  advanceTo(instant: Instant): Promise<void>;
  /** Gives an event to the running watchers of a topic. It rejects where a real one would write a dead letter. */
  emit(topic: string, event: TestEvent): Promise<void>;
  /** The kit's time. `Date.now()` is left alone. */
  now(): Date;
  /** What has not fired or been cancelled, soonest first. A series shows as its next occurrence. */
  waiting(): Promise<TestReminder<Kinds>[]>;
  /** Every group's ledger, by due time. */
  deliveries(): Promise<TestDelivery<Kinds>[]>;
  /** Oldest first. */
  deadLetters(): Promise<TestDeadLetter<Kinds>[]>;
}

const OPTIONS = new Set(['now', 'database', 'serviceDatabase', 'callTwice']);

export function createTestRipen<Kinds = AnyKinds, Tx = ClientBase>(
  options: TestOptions<Tx> = {},
): TestRipen<Kinds, Tx> {
  checkFields(options, OPTIONS);
  const { now = Date.now(), callTwice } = options;
  if (callTwice !== undefined && typeof callTwice !== 'boolean') {
    throw invalidInput('callTwice', 'callTwice must be true or false.');
  }
  const { database, adapter } = chooseDatabase(options);
  // Its own name, so that a handler of one kit may schedule its id on another.
  const namespace = `test_${randomBytes(8).toString('hex')}`;
  const timeline = new Timeline(parseInstant(now, 'now'));
  const transactions = new Transactions(timeline, database, callTwice, adapter);
  const simulation = new Simulation({ namespace, timeline, transactions });
  const watchers = new TestWatchers();
  let closed = false;

  function checkOpen(): void {
    if (closed) throw new RipenError('closed', 'this Ripen client is closed.');
  }

  const producer = new Producer({
    namespace,
    clock: { now: () => timeline.nowMs, sleep: systemClock.sleep },
    mintId: commandIds(randomBytes),
    sinkFor(tx) {
      checkOpen();
      return transactions.sinkFor(tx);
    },
  });

  async function look<T>(view: () => T): Promise<T> {
    await simulation.catchUp();
    return view();
  }

  const kit: TestRipen = {
    schedule: (reminder, options) => producer.put('schedule', reminder, options),
    scheduleMany: (reminders, options) => producer.scheduleMany(reminders, options),
    replace: (reminder, options) => producer.put('replace', reminder, options),
    cancel: (what, options) => producer.cancel(what, options),
    async reschedule(id, when) {
      checkText(id, 'id', MAX_ID_BYTES);
      return producer.change('reschedule', id, () => look(() => reschedule(id, when, timeline, simulation.groups)));
    },
    async erase(what, options) {
      checkOpen();
      const target = toErasureTarget(what);
      if (isPreview(options)) return look(() => previewErasure(target, timeline));
      return producer.change('erase', what, (send, cancel) =>
        look(() => erase(target, () => send([cancel]), timeline, simulation.groups)),
      );
    },
    async get(id) {
      checkOpen();
      return look(() => storyOf(id, timeline, simulation.groups));
    },
    async *list(filter = {}) {
      checkOpen();
      yield* await look(() => listOf(filter, timeline, simulation.groups));
    },
    async consume(options) {
      checkOpen();
      return simulation.consume(options);
    },
    async watch(options) {
      checkOpen();
      return watchers.start(options);
    },
    async emit(topic, event) {
      checkOpen();
      await transactions.sinkFor(undefined)(await watchers.commandsOf(topic, event, timeline.nowMs));
    },
    // Nothing is measured in simulated time.
    metrics: async () => '',
    async close() {
      closed = true;
      for (const group of simulation.groups) group.members.clear();
    },
    advance: async (by) => simulation.advanceTo(timeline.nowMs + parseDuration(by, 'advance')),
    async advanceTo(instant) {
      const untilMs = parseInstant(instant, 'advanceTo');
      if (untilMs >= timeline.nowMs) return simulation.advanceTo(untilMs);
      throw invalidInput('advanceTo', `time cannot go back. It is ${kit.now().toISOString()}: give a later instant.`);
    },
    now: () => new Date(timeline.nowMs),
    waiting: () => look(() => timeline.waiting().map(showReminder)),
    deliveries: () => look(() => showDeliveries(simulation.groups)),
    deadLetters: () => look(() => showDeadLetters(timeline, simulation.groups)),
  };
  return kit as unknown as TestRipen<Kinds, Tx>;
}
