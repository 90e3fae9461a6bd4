/**
 * A lane's backlog: the deliveries that were read while their kind or key had its share of `pending`. They wait in
 * Postgres in bundles, so that the lane can read on, and enter the ledger as room comes free. Keys take turns.
 */
import { withoutContent } from '../../core/flow/erasure.js';
import { chunks, groupBy } from '../../core/lists.js';
import { type Delivery, LANES, type Lane } from '../../core/model.js';
import { keepRunning, keepTrying, spaceOut } from '../../runtime/loops.js';
import { decoded } from '../../runtime/reading.js';
import { Wakeup } from '../../runtime/wakeup.js';
import {
  addToBacklog,
  type BacklogBundle,
  backlogFronts,
  backlogKinds,
  type Front,
  type LaneKind,
  takeFromBacklog,
} from '../../store/delivery/backlog.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { erasedAmong } from '../../store/flow/erasures.js';
import { MarksReader } from '../../store/flow/marks.js';
import type { Sql } from '../../store/pg/sql.js';
import { Unreadable } from '../../wire/types.js';
import type { ConsumerContext } from '../context.js';
import { commitWritten, type Written } from '../outcomes/commit.js';
import { LedgerWriter } from '../outcomes/ledger-writer.js';
import { Work } from '../outcomes/work.js';
import { Shares } from './shares.js';

const BUNDLE = { count: 250, bytes: 256 << 10 };
const DRAW = { count: 2500, bytes: 8 << 20 };
const FRONTS = 500;
const GIVE_WAY_MS = { quiet: 150, longest: 1000 };
const POLL_MS = { first: 25, longest: 400, idle: 1600 };

export class Backlog {
  readonly shares: Record<Lane, Shares>;
  readonly #added: Wakeup;
  readonly #writer: LedgerWriter;
  /** The key at which each lane and kind goes on. */
  #cursors = new Map<string, string>();
  #burstAt = -Infinity;

  constructor(private readonly context: ConsumerContext) {
    const { maxPending } = context.group.settings;
    const entries = LANES.map((lane) => [lane, new Shares(context, lane, maxPending)]);
    this.shares = Object.fromEntries(entries);
    this.#added = new Wakeup(context.clock);
    this.#writer = new LedgerWriter(context, false);
  }

  /** Resolves once Postgres has them. If that happens twice, the ledger absorbs the second copies. */
  async add(lane: Lane, works: readonly Work[], releasedMs: number): Promise<void> {
    if (works.length === 0) return;
    const { db, group } = this.context;
    const store = async (tx: Sql) => {
      const erased = await erasedAmong(
        tx,
        works.map((work) => work.delivery),
      );
      const kept = works.map((work) =>
        erased.has(work.delivery) ? new Work(withoutContent(work.delivery), undefined) : work,
      );
      await addToBacklog(tx, group.settings.groupNo, this.#bundle(lane, kept, releasedMs));
    };
    await keepTrying(this.context, 'set reminders aside', () => db.transaction(store));
    if (works.length >= BUNDLE.count && !group.settings.routes.only) this.#burstAt = this.context.clock.now();
    this.#added.ring();
  }

  #bundle(lane: Lane, works: readonly Work[], releasedMs: number): BacklogBundle[] {
    const { wire } = this.context;
    const bundles: BacklogBundle[] = [];
    for (const [kind, ofKind] of groupBy(works, (work) => work.delivery.kind)) {
      for (const [key, own] of groupBy(ofKind, (work) => work.key ?? '')) {
        const entries = own.map(({ delivery }) => ({
          dueAt: delivery.dueAt,
          body: wire.encodeStoredDelivery(delivery),
        }));
        // Small enough to fit while the rest of the share is still being worked on.
        const count = Math.min(Math.ceil(this.shares[lane].shareOf(kind, key) / 4), BUNDLE.count);
        for (const some of chunks(entries, { ...BUNDLE, count }, ({ body }) => body.length)) {
          const body = wire.encodeBundle({ lane, entries: some });
          bundles.push({ lane, kind, key, reminders: some.length, releasedMs, body });
        }
      }
    }
    return bundles;
  }

  /** Moves bundles into the ledger and `pending`, until the signal. */
  run(signal: AbortSignal): Promise<void> {
    const { clock, db, group } = this.context;
    let pollMs = POLL_MS.first;
    return keepRunning({ ...this.context, signal }, 'draw from the backlog', async () => {
      const startedAt = clock.now();
      const kinds = await backlogKinds(db, group.settings.groupNo);
      if (kinds.length === 0) return this.#added.sleep(POLL_MS.idle, signal);
      await this.#giveWay(signal);
      let drawn = 0;
      const cursors = this.#cursors;
      this.#cursors = new Map();
      if (!(await group.refresh()).paused) for (const each of kinds) drawn += await this.#draw(each, cursors);
      pollMs = drawn > 0 || this.#cursors.size > 0 ? POLL_MS.first : Math.min(pollMs * 2, POLL_MS.longest);
      await spaceOut(clock, startedAt, pollMs, signal);
    });
  }

  /** Other kinds' reminders lie behind a burst, so reading past it comes before drawing on it. */
  async #giveWay(signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    const latest = clock.now() + GIVE_WAY_MS.longest;
    while (!signal.aborted && clock.now() < Math.min(this.#burstAt + GIVE_WAY_MS.quiet, latest)) {
      await clock.sleep(POLL_MS.first, signal);
    }
  }

  /** Returns how many bundles it took. */
  async #draw(of: LaneKind, cursors: ReadonlyMap<string, string>): Promise<number> {
    const { db, group } = this.context;
    const name = `${of.lane} ${of.kind}`;
    const fronts = await backlogFronts(db, group.settings.groupNo, of, cursors.get(name) ?? '', FRONTS);
    const requestOf = ({ key, reminders }: Front) => ({ kind: of.kind, key, reminders });
    const { admitted, settle } = await this.shares[of.lane].admit(fronts, requestOf, 'backlog');
    const taken = withinDraw(admitted);
    const numbers = taken.map((front) => front.backlogNo);
    try {
      if (taken.length > 0) await commitWritten(this.context, (tx) => this.#admit(tx, numbers));
    } finally {
      settle();
    }
    // The next draw begins with the first key that this one did not serve, or did not see.
    const keys = new Set(fronts.map(({ key }) => key));
    const last = taken.at(-1)?.key ?? (keys.size === FRONTS ? fronts.at(-1)?.key : undefined);
    const isMore = keys.size === FRONTS || (keys.size > 1 && last !== [...keys].at(-1));
    if (last !== undefined && isMore) this.#cursors.set(name, `${last}\x01`);
    return taken.length;
  }

  async #admit(tx: Sql, backlogNos: readonly number[]): Promise<Written> {
    const { group } = this.context;
    const works: Work[] = [];
    const damaged: DeadLetter[] = [];
    for (const { backlogNo, key, body } of await takeFromBacklog(tx, backlogNos)) {
      for (const delivery of await this.#open(backlogNo, body, damaged)) {
        if (!group.handles(delivery.kind)) group.tally('passed_over', delivery.kind);
        else works.push(new Work(delivery, undefined, { key: key || null }));
      }
    }
    const { marks } = await new MarksReader(tx).read(works.map((work) => work.delivery));
    // A replace to the same due time may have overtaken its reminder here. The ledger would not know the two for one.
    const current = works.filter(({ delivery }) => !marks.isSavedAgain(delivery));
    const written = await this.#writer.write(tx, current);
    await addDeadLetters(tx, damaged);
    return { ...written, dead: [...written.dead, ...damaged] };
  }

  async #open(backlogNo: number, body: Buffer, damaged: DeadLetter[]): Promise<Delivery[]> {
    const { group, wire } = this.context;
    const bundle = await decoded(this.context, 'the backlog', () => wire.decodeBundle(body));
    const bodies = bundle instanceof Unreadable ? [body] : bundle.entries.map((entry) => entry.body);
    const results = await decoded(this.context, 'the backlog', () => wire.decodeDeliveries(bodies));
    return results.flatMap((result, index) => {
      if (!(result instanceof Unreadable)) return result;
      damaged.push({
        source: `backlog/${backlogNo}/${index}`,
        stage: 'consumer',
        reason: 'unreadable',
        error: result.reason,
        groupNo: group.settings.groupNo,
        record: { key: null, value: bodies[index] ?? null, headers: [] },
      });
      return [];
    });
  }
}

/** The first bundles, as far as one transaction should take. */
function withinDraw(fronts: readonly Front[]): Front[] {
  let count = 0;
  let bytes = 0;
  return fronts.filter((front) => {
    const fits = count < DRAW.count && bytes < DRAW.bytes;
    count += front.reminders;
    bytes += front.bytes;
    return fits;
  });
}
