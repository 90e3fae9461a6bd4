/**
 * Keeps each kind, and each key of a kind, to its share of `pending`. That table is where attempts are chosen from, so a
 * million rows of one kind would stand before everyone else's, and make every choice slow.
 */
import { groupBy } from '../../core/lists.js';
import type { Lane } from '../../core/model.js';
import { keepTrying } from '../../runtime/loops.js';
import { keyUsage, kindUsage } from '../../store/delivery/backlog.js';
import type { ConsumerContext } from '../context.js';
import type { Work } from '../outcomes/work.js';
import { PendingRoom } from './pending-room.js';

/** Something that needs `reminders` rows of `pending`. `key` is empty for none. */
export interface Request {
  kind: string;
  key: string;
  reminders: number;
}

export interface Admission<T> {
  admitted: T[];
  refused: T[];
  /** Call once the admitted rows are committed, or given up. */
  settle(): void;
}

export class Shares {
  readonly #room: PendingRoom;

  constructor(
    private readonly context: ConsumerContext,
    private readonly lane: Lane,
    private readonly perKind: number,
  ) {
    const { clock, db, group } = context;
    this.#room = new PendingRoom(perKind, clock, (kinds) =>
      keepTrying(context, 'count pending', () => kindUsage(db, group.settings.groupNo, lane, kinds, perKind)),
    );
  }

  /** The most rows that this key of the kind may have, or the kind itself if the key is empty. */
  shareOf(kind: string, key: string): number {
    const turns = key === '' ? undefined : this.context.group.routeFor(kind)?.turns;
    return Math.min(turns?.share ?? Infinity, this.perKind);
  }

  admitWorks(works: readonly Work[]): Promise<Admission<Work>> {
    return this.admit(works, (work) => ({ kind: work.delivery.kind, key: work.key ?? '', reminders: 1 }), 'arrivals');
  }

  /** Admits what fits, in order: once an item is refused, so are the later ones of its kind and key. */
  async admit<T>(
    items: readonly T[],
    requestOf: (item: T) => Request,
    source: 'arrivals' | 'backlog',
  ): Promise<Admission<T>> {
    if (items.length === 0) return { admitted: [], refused: [], settle() {} };
    const requests = items.map(requestOf);
    const fitting = new Map<string, Request[]>();
    for (const [kind, own] of groupBy(requests, (request) => request.kind)) {
      const room = await this.#roomByKey(kind, own, source);
      fitting.set(
        kind,
        own.filter(({ key, reminders }) => key === '' || spend(room, key, reminders)),
      );
    }
    const wanted = new Map([...fitting].map(([kind, own]) => [kind, own.reduce((sum, r) => sum + r.reminders, 0)]));
    for (const [kind, rows] of wanted) if (rows === 0) wanted.delete(kind);
    const granted = await this.#room.take(wanted, source);
    const left = new Map(granted);
    // A bundle that is larger than a share, which was larger when the bundle was made, goes in alone.
    const cost = (request: Request) => Math.min(request.reminders, this.perKind);
    const admitted = new Set([...fitting.values()].flat().filter((r) => spend(left, r.kind, cost(r))));
    return {
      admitted: items.filter((_, index) => admitted.has(requests[index] as Request)),
      refused: items.filter((_, index) => !admitted.has(requests[index] as Request)),
      settle: () => this.#room.settle(granted),
    };
  }

  async #roomByKey(kind: string, requests: readonly Request[], source: string): Promise<Map<string, number>> {
    const { context, lane } = this;
    const largest = new Map<string, number>();
    for (const { key, reminders } of requests) if (key) largest.set(key, Math.max(largest.get(key) ?? 0, reminders));
    const keys = [...largest.keys()];
    if (keys[0] === undefined) return new Map();
    const share = this.shareOf(kind, keys[0]);
    const usages = await keepTrying(context, 'count pending', () =>
      keyUsage(context.db, context.group.settings.groupNo, { lane, kind }, keys, share),
    );
    return new Map(
      usages.map(({ name, rows, hasBacklog }) => {
        if (hasBacklog && source === 'arrivals') return [name, 0];
        return [name, rows === 0 ? Math.max(share, largest.get(name) ?? 0) : share - rows];
      }),
    );
  }
}

/** An ordered one is never set aside, where later ones would overtake it. Behind its line's head it takes no share. */
export function needsRoom(work: Work): boolean {
  return work.line === null && work.isUntried;
}

/** Takes `amount` from what `name` has left, and says whether there was enough. */
function spend(left: Map<string, number>, name: string, amount: number): boolean {
  const after = (left.get(name) ?? 0) - amount;
  left.set(name, after);
  return after >= 0;
}
