/**
 * Keeps each kind, and each key of a kind, to its **share** of `pending`: so many rows that wait for a first attempt.
 * What comes beyond that is deferred in bundles, since reading past a million must not cost a million rows. Retries and
 * snoozes take no share, so what is not ready to run holds back nothing that is.
 */
import { chunks, groupBy } from '../../core/lists.js';
import { type Deferred, freeInShares, type LaneKind, type Share } from '../../store/delivery/deferred.js';
import type { Sql } from '../../store/pg/sql.js';
import type { Wire } from '../../wire/types.js';
import type { ConsumerContext } from '../context.js';
import type { Group } from '../group/group.js';
import type { Work } from '../outcomes/work.js';

const BUNDLE = { count: 250, bytes: 256 << 10 };

/** Something that needs `reminders` rows of `pending`. `key` is empty for none. */
export interface Request extends LaneKind {
  key: string;
  reminders: number;
}

function shareSize(group: Group, kind: string, key: string): number {
  const turns = key === '' ? undefined : group.routeFor(kind)?.turns;
  return Math.min(turns?.share ?? Infinity, group.settings.maxPending);
}

/** Says which requests fit, in order: once one is refused, so are the later ones of its kind and key. */
export async function fitShares(sql: Sql, group: Group, requests: readonly Request[], areNew: boolean) {
  const shares = new Map<string, Share & { free: number }>();
  const shareOf = ({ lane, kind }: Request, key: string) => {
    const name = `${lane}\0${kind}\0${key}`;
    if (!shares.has(name)) shares.set(name, { lane, kind, key, size: shareSize(group, kind, key), free: 0 });
    return shares.get(name) as Share & { free: number };
  };
  const sharesOf = (request: Request) => [request.key && shareOf(request, request.key), shareOf(request, '')] as const;
  const needs: ReturnType<typeof sharesOf>[] = [];
  requests.forEach((request, index) => {
    // In a burst nearly every request is like the one before it, and naming its shares again took a tenth of the time.
    const last = requests[index - 1];
    const isAlike = last?.key === request.key && last.kind === request.kind && last.lane === request.lane;
    needs.push((isAlike && needs.at(-1)) || sharesOf(request));
  });
  if (shares.size === 0) return [];
  const free = await freeInShares(sql, group.settings.groupNo, [...shares.values()], areNew);
  for (const [index, share] of [...shares.values()].entries()) share.free = free[index] as number;
  // A bundle that is larger than a share, which was larger when the bundle was made, goes in alone.
  const spend = (share: Share & { free: number }, reminders: number) => {
    share.free -= Math.min(reminders, share.size);
    return share.free >= 0;
  };
  return needs.map(([ofKey, ofKind], index) => {
    const { reminders } = requests[index] as Request;
    return (!ofKey || spend(ofKey, reminders)) && spend(ofKind, reminders);
  });
}

/** An ordered work is never over, since later ones would overtake it. Behind its line's head it takes no share. */
export async function overTheirShares(sql: Sql, group: Group, works: readonly Work[]): Promise<Set<Work>> {
  const asking = works.filter((work) => work.line === null && work.isUntried);
  const requests = asking.map(({ lane, delivery, key }) => ({
    lane,
    kind: delivery.kind,
    key: key ?? '',
    reminders: 1,
  }));
  const fits = await fitShares(sql, group, requests, true);
  return new Set(asking.filter((_, index) => !fits[index]));
}

/** The works come from one slice, and so from one lane of `ready`. */
export function bundlesOf({ group, wire }: ConsumerContext, works: readonly Work[]): Deferred[] {
  const bundles: Deferred[] = [];
  const byReplay = [...groupBy(works, (work) => work.replayNo).values()];
  for (const ofKind of byReplay.flatMap((own) => [...groupBy(own, (work) => work.delivery.kind).values()])) {
    const { kind } = (ofKind[0] as Work).delivery;
    for (const [key, own] of groupBy(ofKind, (work) => work.key ?? '')) {
      // Small enough to fit while the rest of the share is still being worked on.
      const count = Math.min(Math.ceil(shareSize(group, kind, key) / 4), BUNDLE.count);
      for (const some of chunks(own, { ...BUNDLE, count }, ({ delivery }) => delivery.payload?.length ?? 0)) {
        const entries = some.map(({ delivery }) => ({
          dueAt: delivery.dueAt,
          body: wire.encodeStoredDelivery(delivery),
        }));
        bundles.push(rowOf(some, wire.encodeBundle({ lane: (some[0] as Work).delivery.lane, entries })));
      }
    }
  }
  return bundles;
}

export function singleOf(wire: Wire, work: Work): Deferred {
  const { delivery } = work;
  return { ...rowOf([work], wire.encodeStoredDelivery(delivery)), id: delivery.id, dueMs: delivery.dueAt };
}

function rowOf(works: readonly Work[], body: Buffer): Deferred {
  const { lane, delivery, key, releasedMs, replayNo, rerun } = works[0] as Work;
  const sinceMs = replayNo === null ? Math.min(...works.map((work) => work.sinceMs as number)) : null;
  const origin = { releasedMs, sinceMs, replayNo, rerun };
  return { lane, kind: delivery.kind, key: key ?? '', reminders: works.length, ...origin, id: null, dueMs: null, body };
}
