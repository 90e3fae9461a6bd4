/**
 * Keeps one client's calls in their order, whether or not the caller awaits each.
 *
 * Most calls hand their commands over at once, and Kafka keeps that order. Some take a while to get there: a move has to
 * look its reminder up, and a large batch is sent in parts. Such a call takes a **turn**, and a later call waits for it if
 * their order matters. A call that waits takes a turn too. Unrelated calls never wait.
 */
import { keepsFirst } from '../core/flow/keep-first.js';
import { orderKeyOf } from '../core/flow/order.js';
import { subjectOf } from '../core/flow/service-cancels.js';
import type { Command } from '../core/model.js';

/** Takes commands, and resolves once they are safe. */
export type Sink = (commands: readonly Command[]) => Promise<void>;

/** What a call is about, as ids, tags, kinds and order keys. Two of those that are spelt alike cost only a wait. */
export class Footprint {
  #acts: Set<string> | undefined;
  #brings: Set<string> | undefined;

  constructor(private readonly commands: readonly Command[]) {}

  /** What it cancels or changes, or what makes its effect depend on earlier reminders. */
  get acts(): ReadonlySet<string> {
    this.#acts ??= this.#collect((command) => [
      subjectOf(command),
      orderKeyOf(command),
      keepsFirst(command) && command.id,
    ]);
    return this.#acts;
  }

  /** The names of the reminders that it brings. */
  get brings(): ReadonlySet<string> {
    this.#brings ??= this.#collect(({ verb, id, kind, tags }) =>
      verb === 'schedule' || verb === 'replace' ? [id, kind, ...tags] : [],
    );
    return this.#brings;
  }

  /** A large batch's `brings` is costly, so it is built only for a call that acts on something. */
  meets(other: Footprint): boolean {
    const actsOn = (a: Footprint, b: Footprint) => a.acts.size > 0 && overlap(a.acts, b.brings);
    return overlap(this.acts, other.acts) || actsOn(this, other) || actsOn(other, this);
  }

  #collect(namesOf: (command: Command) => (string | null | undefined | false)[]): Set<string> {
    const names = new Set<string>();
    for (const command of this.commands) for (const name of namesOf(command)) if (name) names.add(name);
    return names;
  }
}

export class CallOrder {
  readonly #turns = new Map<Footprint, Promise<unknown>>();

  /** Runs `work` after the earlier turns that `commands` meet. Later calls that meet them wait until it has settled. */
  inTurn<T>(commands: readonly Command[], work: () => Promise<T>): Promise<T> {
    const footprint = new Footprint(commands);
    return this.#take(footprint, this.#before(footprint), work);
  }

  /** Hands commands over as soon as their order allows. */
  send(commands: readonly Command[], sink: Sink): Promise<void> {
    if (this.#turns.size === 0) return sink(commands);
    const footprint = new Footprint(commands);
    const before = this.#before(footprint);
    if (before.length === 0) return sink(commands);
    // The turn ends with the handing over, and not with the acknowledgement.
    return this.#take(footprint, before, async () => ({ sent: sink(commands) })).then(({ sent }) => sent);
  }

  /** Resolves when no call is waiting, or taking its turn. */
  async drain(): Promise<void> {
    while (this.#turns.size > 0) await Promise.all(this.#turns.values());
  }

  #before(footprint: Footprint): Promise<unknown>[] {
    return [...this.#turns].flatMap(([earlier, over]) => (footprint.meets(earlier) ? [over] : []));
  }

  #take<T>(footprint: Footprint, before: readonly Promise<unknown>[], work: () => Promise<T>): Promise<T> {
    const result = before.length === 0 ? work() : Promise.all(before).then(work);
    const over = Promise.allSettled([result]).then(() => this.#turns.delete(footprint));
    this.#turns.set(footprint, over);
    return result;
  }
}

function overlap(a: ReadonlySet<string>, b: ReadonlySet<string>): boolean {
  if (a.size > b.size) return overlap(b, a);
  for (const name of a) if (b.has(name)) return true;
  return false;
}
