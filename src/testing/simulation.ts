/** Moves the kit's time forward, from one due time to the next, and runs the groups at each. */

import { parseFrom } from '../consumers/group/registration.js';
import { type ConsumeOptions, type Consumer, checkConsumeOptions } from '../consumers/options.js';
import { Routes } from '../consumers/routes.js';
import { invalidInput } from '../core/errors.js';
import { fromIsNeeded, isOwed, mustBeFirst } from '../core/flow/owed.js';
import { TARGETS_GROUP } from '../core/names.js';
import type { World } from './attempts.js';
import { TestGroup } from './group.js';

const ROUNDS_PER_INSTANT = 10_000;

export class Simulation {
  readonly groups: TestGroup[];
  #advancing = false;

  constructor(private readonly world: World) {
    const targets = new TestGroup(world, TARGETS_GROUP, 0);
    targets.join(new Routes({ '*': { run() {} } }));
    this.groups = [targets];
  }

  consume(options: ConsumeOptions): Consumer {
    const { name, routes, observes = false } = checkConsumeOptions(options);
    const known = this.groups.find((each) => each.name === name);
    if (!known && mustBeFirst({ from: options.from, observes })) this.#requireFirst(name, routes);
    const group = known ?? this.#addGroup(name, options.from);
    // Where a new group starts is its own choice.
    const gains = known !== undefined && !observes;
    group.join(routes, observes, (delivery) => gains && isOwed(this.groups.filter((each) => each.has(delivery))));
    return { stop: async () => void group.members.delete(routes), metrics: async () => '' };
  }

  /** Takes in what has been committed or cancelled since the last look. */
  async catchUp(): Promise<void> {
    await this.world.transactions.catchUp();
    for (const group of this.groups) group.endCancelledRetries();
  }

  async advanceTo(untilMs: number): Promise<void> {
    if (this.#advancing) {
      throw invalidInput('advance', 'time is already advancing. Await each advance, and call none from a handler.');
    }
    this.#advancing = true;
    try {
      await this.#runUntil(untilMs);
    } finally {
      this.#advancing = false;
    }
  }

  async #runUntil(untilMs: number): Promise<void> {
    const { timeline, transactions } = this.world;
    transactions.fault = undefined;
    await this.catchUp();
    for (let rounds = 0; rounds < ROUNDS_PER_INSTANT; rounds++) {
      timeline.release();
      for (const group of this.groups) await group.step();
      if (transactions.fault) throw transactions.fault;
      await this.catchUp();
      const nextMs = Math.min(timeline.nextDueAt, ...this.groups.map((group) => group.nextRunAt));
      if (nextMs <= timeline.nowMs) continue;
      timeline.nowMs = Math.min(nextMs, untilMs);
      if (nextMs > untilMs) return;
      rounds = 0;
    }
    const at = new Date(timeline.nowMs).toISOString();
    throw invalidInput('advance', `time cannot pass ${at}: handlers keep scheduling or retrying with no delay.`);
  }

  #requireFirst(name: string, routes: Routes): void {
    for (const other of this.groups.filter((each) => !each.observes && each.name !== TARGETS_GROUP)) {
      const handled = other.ledger.find(({ delivery }) => routes.find(delivery.kind));
      if (handled) throw fromIsNeeded(name, { group: other.name, kind: handled.delivery.kind });
    }
  }

  #addGroup(name: string, from: ConsumeOptions['from']): TestGroup {
    const { ready } = this.world.timeline;
    const at = parseFrom(from);
    const startMs = at === 'end' ? Infinity : typeof at === 'number' ? at : -Infinity;
    const group = new TestGroup(this.world, name, ready.findLastIndex(({ atMs }) => atMs < startMs) + 1);
    this.groups.push(group);
    return group;
  }
}
