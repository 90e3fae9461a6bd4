/** Gives deliveries their first row, in the ledger or in `deferred`, and turns away those that the group has had. */

import { contentDigest, isFirstGeneration, novelty, type Prior } from '../../core/flow/identity.js';
import { groupBy } from '../../core/lists.js';
import { keepTrying } from '../../runtime/loops.js';
import { addDeadLetters, commandSource, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { addDeferred } from '../../store/delivery/deferred.js';
import { AlreadyRecorded, addToLedger, correctOutcomes, readPriors, stampRerun } from '../../store/delivery/ledger.js';
import { addPending, leaseEnd, newLease } from '../../store/delivery/pending.js';
import type { Sql, Transaction } from '../../store/pg/sql.js';
import type { LostTime } from '../../store/recovery/services.js';
import type { ConsumerContext } from '../context.js';
import { keepInLine } from '../queue/lines.js';
import { bundlesOf, overTheirShares, singleOf } from '../queue/shares.js';
import { deadLettersOf, StartAgain, type Written } from './commit.js';
import { usesInbox } from './inbox.js';
import type { Work, WorkRow } from './work.js';

interface Terms {
  /** None is deferred for being over its share. */
  haveRoom?: boolean;
  /** For the attempts that are under way, in place of the group's. */
  leaseMs?: number;
}

export class LedgerWriter {
  /** Duplicates come in runs, after a fault. Outside them, the primary key alone finds any, and no read is needed. */
  #expectDuplicates: boolean;

  constructor(
    private readonly context: ConsumerContext,
    private readonly isReplay: boolean,
    private readonly restores?: LostTime | null,
  ) {
    this.#expectDuplicates = isReplay;
  }

  readonly write = async (tx: Transaction, works: readonly Work[], terms: Terms = {}): Promise<Written> => {
    const { context } = this;
    const { group, random, wire } = context;
    const { groupNo } = group.settings;
    const { haveRoom = false, leaseMs = group.settings.leaseMs } = terms;
    // After a cancel or replace, a duplicate may stand under another generation, which the key would not catch.
    const isDoubtful = (work: Work) =>
      this.#expectDuplicates || work.replayNo !== null || !isFirstGeneration(work.delivery);
    const priors = await this.#readPriors(tx, works.filter(isDoubtful));
    await keepInLine(tx, groupNo, works);
    const sorted = this.#sort(works, priors);
    const { undecided, duplicates, conflicts } = sorted;
    // What is restored could not be judged again when it left `deferred`.
    const over =
      haveRoom || this.restores ? new Set<Work>() : await overTheirShares(tx, group, sorted.fresh.concat(sorted.again));
    const within = (own: Work[]) => (over.size > 0 ? own.filter((work) => !over.has(work)) : own);
    const [fresh, again] = [within(sorted.fresh), within(sorted.again)];
    try {
      await addToLedger(tx, groupNo, fresh);
    } catch (error) {
      if (!(error instanceof AlreadyRecorded)) throw error;
      this.#expectDuplicates = true;
      throw new StartAgain();
    }
    const accepted = fresh.concat(
      (await stampRerun(tx, groupNo, again, this.restores?.throughMs)).map((index) => again[index] as Work),
    );

    const pending = accepted.filter((work) => work.outcome === 'pending');
    const add = (rows: readonly WorkRow[], leasing?: { lease: number; untilMs: number }) =>
      addPending(tx, groupNo, rows, wire.encodeStoredDelivery, leasing);
    await add(pending.filter((work) => !work.isUnderWay).map((work) => work.row));
    const underWay = pending.filter((work) => work.isUnderWay);
    const leases = await add(
      underWay.map((work) => work.row),
      { lease: newLease(random), untilMs: leaseEnd(context.clock, leaseMs) },
    );
    await addDeferred(tx, groupNo, [
      ...bundlesOf(context, [...over]),
      ...undecided.map((work) => singleOf(wire, work)),
    ]);
    const dead = [...conflicts, ...deadLettersOf(context, accepted)];
    await addDeadLetters(tx, dead);

    const correct = async (rows: readonly WorkRow[]) => {
      await correctOutcomes(tx, groupNo, rows);
      await add(rows.filter((row) => row.outcome === 'pending'));
    };
    const onCommit = () => {
      for (const [index, work] of underWay.entries()) work.lease = leases[index];
      if (over.size > 0) group.deferring.ring();
      if (this.isReplay) return;
      this.#expectDuplicates = duplicates.length + conflicts.length > 0;
      for (const { delivery } of duplicates) group.tally('duplicate', delivery.kind);
    };
    return {
      accepted,
      dead,
      onCommit,
      afterEffects: (changed) => changed.size > 0 && (() => correct([...changed.values()])),
    };
  };

  /** For an effect that comes before the ledger row: those that `write` would accept, once `checked` has resolved. */
  async newAmong(works: readonly Work[], checked: Promise<unknown>): Promise<Set<Work>> {
    const read = keepTrying(this.context, 'read the ledger', () => this.#readPriors(this.context.db, works));
    const [priors] = await Promise.all([read, checked]);
    this.#expectDuplicates ||= priors.size > 0;
    const { fresh, again } = this.#sort(works, priors);
    return new Set(fresh.concat(again));
  }

  async #readPriors(sql: Sql, works: readonly Work[]): Promise<Map<string, Prior[]>> {
    const deliveries = works.map((work) => work.delivery);
    return groupBy(await readPriors(sql, this.context.group.settings.groupNo, deliveries), (prior) => prior.id);
  }

  /** Each work is judged against the ledger, and against the works before it. */
  #sort(works: readonly Work[], priors: Map<string, Prior[]>) {
    const { observes } = this.context.group.settings;
    const { restores } = this;
    const sorted = { fresh: [] as Work[], again: [] as Work[], undecided: [] as Work[], duplicates: [] as Work[] };
    const conflicts: DeadLetter[] = [];
    const earlier = new Map<string, Work[]>();
    const arrival = { rerun: 0, isVoid: false, observes, restores };
    const areDistinct = new Set(works.map((work) => work.delivery.id)).size === works.length;
    for (const work of works) {
      const { delivery } = work;
      arrival.rerun = work.rerun;
      arrival.isVoid = work.isVoid;
      const before = areDistinct ? undefined : earlier.get(delivery.id);
      const known = before ? [...before.map(asPrior), ...(priors.get(delivery.id) ?? [])] : priors.get(delivery.id);
      const verdict = novelty(delivery, known, arrival);
      if (restores && !usesInbox(work)) continue;
      if (verdict.is === 'again') work.rerun = verdict.rerun;
      if (verdict.is === 'new' || verdict.is === 'again') {
        sorted[verdict.is === 'new' ? 'fresh' : 'again'].push(work);
        if (before) before.push(work);
        else if (!areDistinct) earlier.set(delivery.id, [work]);
      } else if (verdict.is === 'undecided') sorted.undecided.push(work);
      else if (verdict.is === 'duplicate') sorted.duplicates.push(work);
      else if (work.replayNo === null) conflicts.push(this.#conflictLetter(work, verdict.reason));
    }
    return { ...sorted, conflicts };
  }

  /** All groups, and whoever saw the conflict coming, write the same letter. */
  #conflictLetter({ delivery }: Work, error: string): DeadLetter {
    return {
      source: commandSource(delivery.commandId),
      stage: 'consumer',
      reason: 'id-conflict',
      error,
      id: delivery.id,
      kind: delivery.kind,
      about: delivery,
      record: { key: null, value: this.context.wire.encodeStoredDelivery(delivery), headers: [] },
    };
  }
}

function asPrior({ delivery, outcome, rerun }: Work): Prior {
  return { ...delivery, outcome, rerun, digest: contentDigest(delivery) };
}
