/**
 * The pull groups that one process serves. It joins a group, and reads `ready` for it, from when a worker first asks
 * until none has for a while. So a process that no worker talks to does nothing for pull.
 */
import { RipenError } from '../../core/errors.js';
import { type Retry, toRetryRule } from '../../core/flow/retry.js';
import { quote } from '../../core/input/bad-input.js';
import type { Runtime } from '../../runtime/context.js';
import { keepRunning } from '../../runtime/loops.js';
import { type PullRow, readPull, savePull } from '../../store/delivery/groups.js';
import { joinGroup } from '../consumer.js';
import { Group } from '../group/group.js';
import { type From, registerGroup } from '../group/registration.js';
import { checkConsumeOptions } from '../options.js';
import { PullGroup } from './pull-group.js';

export interface Declaration {
  kinds: readonly string[];
  from?: From | undefined;
  observe?: boolean | undefined;
  retry?: Retry | undefined;
}

interface Served {
  /** Its row as text, to tell when it has been declared anew. */
  declared: string;
  checkedAt: number;
  askedAt: number;
  settings: ReturnType<typeof settingsOf>;
  group: PullGroup;
  /** Stops its intake. Unset while this process has none for it. */
  intake?: AbortController | undefined;
}

const CHECK_EVERY_MS = 1000;
// Longer than the longest wait, so that a worker which is waiting counts as one that asks.
const LEAVE_AFTER_MS = 120_000;

export class PullGroups {
  readonly #served = new Map<string, Served>();
  readonly #intakes = new Set<Promise<void>>();
  #isStopped = false;

  constructor(private readonly rt: Runtime) {}

  /** Creates the group, or adds these kinds to it and sets its retry rule and whether it observes. Returns all its kinds. */
  async declare(name: string, { kinds, from, observe = false, retry }: Declaration): Promise<string[]> {
    const settings = settingsOf(name, { kinds, observes: observe, pull: { retry } });
    const { db } = this.rt;
    if ((await readPull(db, name))?.pull === null) throw hasOwnConsumers(name);
    await registerGroup(this.rt, settings, from, { retry });
    await savePull(db, name, { retry });
    return (await this.#check(name)).kinds;
  }

  /** The group, for settling. */
  async find(name: string): Promise<PullGroup> {
    const served = this.#served.get(name);
    if (!served || Math.abs(this.rt.clock.now() - served.checkedAt) >= CHECK_EVERY_MS) await this.#check(name);
    const { group } = this.#served.get(name) ?? {};
    if (!group) throw notDeclared(name);
    return group;
  }

  /** The group, with this process taking part in its intake. */
  async join(name: string): Promise<PullGroup> {
    const group = await this.find(name);
    const served = this.#served.get(name);
    if (!served || this.#isStopped) return group;
    served.askedAt = this.rt.clock.now();
    served.intake ??= this.#takeIn(served);
    return served.group;
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const { intake } of this.#served.values()) intake?.abort();
    await Promise.all(this.#intakes);
  }

  async #check(name: string): Promise<PullRow> {
    const row = await readPull(this.rt.db, name);
    const declared = JSON.stringify(row);
    const served = this.#served.get(name);
    const checkedAt = this.rt.clock.now();
    if (row && served?.declared === declared) {
      served.checkedAt = checkedAt;
      return row;
    }
    served?.intake?.abort();
    this.#served.delete(name);
    if (row?.pull === null) throw hasOwnConsumers(name);
    if (!row || row.kinds.length === 0) throw notDeclared(name);
    const settings = settingsOf(name, row);
    const group = new PullGroup(this.rt, new Group(this.rt, { ...settings, groupNo: row.groupNo }));
    const next: Served = { declared, checkedAt, askedAt: checkedAt, settings, group };
    this.#served.set(name, next);
    // Workers that are in a long poll will not ask again for a while.
    if (served?.intake && !this.#isStopped) next.intake = this.#takeIn(next);
    return row;
  }

  #takeIn(served: Served): AbortController {
    const { rt } = this;
    const { settings, group } = served;
    const stop = new AbortController();
    const { signal } = stop;
    const leaving = setInterval(() => {
      if (rt.clock.now() - served.askedAt < LEAVE_AFTER_MS) return;
      served.intake = undefined;
      stop.abort();
    }, LEAVE_AFTER_MS / 4);
    const stopped: Promise<void> = keepRunning({ ...rt, signal }, `read for pull group ${settings.name}`, async () => {
      // Joining would otherwise make a group again that an operator has removed.
      if ((await readPull(rt.db, settings.name))?.pull == null) return stop.abort();
      const run = await joinGroup(rt, settings, 'oldest', undefined, group);
      await run(signal);
    }).finally(() => {
      clearInterval(leaving);
      this.#intakes.delete(stopped);
    });
    this.#intakes.add(stopped);
    return stop;
  }
}

/** Each kind has a `run` handler that this process never calls. It brings the retry rule, and that of cancels. */
function settingsOf(
  group: string,
  { kinds, observes, pull }: Pick<PullRow, 'observes' | 'pull'> & { kinds: readonly string[] },
) {
  // First, so that a mistake is named as the request has it.
  toRetryRule(pull?.retry);
  const handler = { run() {}, ...(pull?.retry !== undefined && { retry: pull.retry }) };
  const handlers = Object.fromEntries(kinds.map((kind) => [kind, handler]));
  return { ...checkConsumeOptions({ group, observe: observes, handlers }), consumer: 'pull' } as const;
}

function notDeclared(name: string): RipenError {
  return new RipenError('not-found', `there is no pull group ${quote(name)}. Declare it with PUT /v1/groups/{group}.`);
}

function hasOwnConsumers(name: string): RipenError {
  const message = `group ${quote(name)} has consumers of its own, and is not a pull group. Choose another name.`;
  return new RipenError('id-conflict', message, { field: 'group' });
}
