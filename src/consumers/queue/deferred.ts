/** Moves deferred deliveries into the ledger and `pending`: bundles as room comes free, and their keys in turn. */
import { isExpired } from '../../core/flow/reminder.js';
import { alignWait } from '../../core/shared-wakeups.js';
import { keepRunning, spaceOut } from '../../runtime/loops.js';
import { decoded } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import {
  type BundleSize,
  bundledKinds,
  bundlesInTurn,
  type LaneKind,
  type TakenRow,
  takeDeferred,
} from '../../store/delivery/deferred.js';
import { Unreadable } from '../../wire/types.js';
import { damagedLetter, endStopped } from '../attempts/checks.js';
import type { ConsumerContext } from '../context.js';
import { commitOutcomes } from '../outcomes/commit.js';
import { LedgerWriter } from '../outcomes/ledger-writer.js';
import { Work } from '../outcomes/work.js';
import { fitShares } from './shares.js';

const DRAW = { count: 2500, bytes: 8 << 20, bundles: 500 };
const POLL_MS = { first: 25, longest: 400, idle: 1600 };

export class Deferrals {
  readonly #writer: LedgerWriter;
  /** The key at which each lane and kind goes on. */
  #cursors = new Map<string, string>();

  constructor(private readonly context: ConsumerContext) {
    this.#writer = new LedgerWriter(context, false);
  }

  /** Draws on the bundles, until the signal. */
  run(signal: AbortSignal): Promise<void> {
    const { clock, db, group } = this.context;
    let pollMs = POLL_MS.first;
    return keepRunning({ ...this.context, signal }, 'draw on deferred reminders', async () => {
      const startedAt = clock.now();
      const kinds = await bundledKinds(db, group.settings.groupNo);
      if (kinds.length === 0) return group.deferring.sleep(alignWait(clock, POLL_MS.idle), signal);
      let drawn = 0;
      const cursors = this.#cursors;
      this.#cursors = new Map();
      if (!(await group.refresh()).paused) for (const each of kinds) drawn += await this.#draw(each, cursors);
      pollMs = drawn > 0 || this.#cursors.size > 0 ? POLL_MS.first : Math.min(pollMs * 2, POLL_MS.longest);
      await spaceOut(clock, startedAt, pollMs, signal);
    });
  }

  /** Puts those of the rows that no other process has taken to the ledger, as if they had just been read. */
  async admit(deferredNos: readonly number[]): Promise<void> {
    const { context } = this;
    if (deferredNos.length === 0) return;
    await commitOutcomes(context, [], async (tx) => {
      const works: Work[] = [];
      const damaged: DeadLetter[] = [];
      for (const row of await takeDeferred(tx, deferredNos)) works.push(...(await this.#open(row, damaged)));
      await endStopped(context, tx, works);
      const written = await this.#writer.write(tx, works, { haveRoom: true });
      await addDeadLetters(tx, damaged);
      return { ...written, dead: [...written.dead, ...damaged] };
    });
  }

  /** Returns how many bundles it took. */
  async #draw(of: LaneKind, cursors: ReadonlyMap<string, string>): Promise<number> {
    const { db, group } = this.context;
    const name = `${of.lane} ${of.kind}`;
    const bundles = await bundlesInTurn(db, group.settings.groupNo, of, cursors.get(name) ?? '', DRAW.bundles);
    const fits = await fitShares(db, group, bundles, false);
    const taken = withinDraw(bundles.filter((_, index) => fits[index]));
    await this.admit(taken.map(({ deferredNo }) => deferredNo));
    // The next draw begins with the first key that this one did not serve, or did not see.
    const keys = new Set(bundles.map(({ key }) => key));
    const last = taken.at(-1)?.key ?? (keys.size === DRAW.bundles ? bundles.at(-1)?.key : undefined);
    const isMore = keys.size === DRAW.bundles || (keys.size > 1 && last !== [...keys].at(-1));
    if (last !== undefined && isMore) this.#cursors.set(name, `${last}\x01`);
    return taken.length;
  }

  async #open({ deferredNo, id, key, body, ...origin }: TakenRow, damaged: DeadLetter[]): Promise<Work[]> {
    const { context } = this;
    const { clock, group, wire } = context;
    const bundle = id === null ? await decoded(context, 'deferred', () => wire.decodeBundle(body)) : undefined;
    const bodies = !bundle || bundle instanceof Unreadable ? [body] : bundle.entries.map((entry) => entry.body);
    const works: Work[] = [];
    for (const [index, delivery] of (
      await decoded(context, 'deferred', () => wire.decodeDeliveries(bodies))
    ).entries()) {
      if (delivery instanceof Unreadable) {
        damaged.push({
          ...damagedLetter(group, `deferred/${deferredNo}/${index}`, bodies[index] as Buffer, delivery),
          id,
        });
      } else if (group.handles(delivery.kind)) {
        const work = new Work(delivery, undefined, { ...origin, key: key || null });
        if (isExpired(delivery, clock.now())) work.end('expired');
        works.push(work);
      } else group.tally('passed_over', delivery.kind);
    }
    return works;
  }
}

/** The first bundles, as far as one transaction should take. */
function withinDraw(bundles: readonly BundleSize[]): BundleSize[] {
  let count = 0;
  let bytes = 0;
  return bundles.filter((bundle) => {
    const fits = count < DRAW.count && bytes < DRAW.bytes;
    count += bundle.reminders;
    bytes += bundle.bytes;
    return fits;
  });
}
