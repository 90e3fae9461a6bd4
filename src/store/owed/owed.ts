/** The `owed` table. `runtime/owed.ts` says how it is used. */
import { bigints, texts } from '../pg/arrays.js';
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';
import { HANDLES } from './handled.js';

// A group's processes go by a copy of its kinds that may be a moment old, so they can pass over one that it has just gained.
const GAIN_TAKES_MS = 500;
// A stretch begins this long before its first reminder, in case a broker's clock is behind Postgres's.
export const SKEW_MS = 60_000;
const KINDS_SHOWN = 20;

/** Each kind that a group is sure to take, as `k`, with the group as `g`. */
const TAKEN = `{ns}.group_kinds k join {ns}.groups g using (group_no)
  where k.handled and ${HANDLES} and k.gained_ms < {ns}.now_ms() - ${GAIN_TAKES_MS}`;
const groupTakes = (groupNo: string) =>
  `exists (select from ${TAKEN} and g.group_no = ${groupNo} and k.kind in (o.kind, '*'))`;
/** These are about a row named `o`. */
const UNCLAIMED = 'not o.dismissed and o.replay_no is null';
/** With its replay as `r`: that has more to read, or has brought some whose first attempts have not begun. */
const BROUGHT = `b.group_no = r.group_no and b.kind = o.kind and b.lane = 'replay' and b.replay_no = r.replay_no`;
const IN_REPLAY = `not o.dismissed and (
  exists (select from {ns}.replay_cursors c where c.replay_no = r.replay_no and c.next_offset < c.end_offset)
  or exists (select from {ns}.deferred b where ${BROUGHT} and b.id is null offset 0)
  or exists (select from {ns}.pending b where ${BROUGHT} and b.attempts = 0 offset 0))`;

/** May include '*'. */
export async function takenKinds(sql: Sql): Promise<string[]> {
  return (await sql.rows<{ kind: string }>(`select distinct k.kind from ${TAKEN}`)).map(({ kind }) => kind);
}

export interface KindCount {
  kind: string;
  reminders: number;
}

/** For reminders that are about to be released. Kinds that some group takes are left out. */
export async function addOwed(sql: Sql, counts: readonly KindCount[]): Promise<void> {
  await sql.run(
    `insert into {ns}.owed as o (kind, reminders, first_ms, last_ms, from_ms)
     select n.kind, n.reminders, now, now, greatest(now - ${SKEW_MS}, (select max(to_ms) from {ns}.owed where kind = n.kind))
     from unnest($1::text[], $2::bigint[]) n(kind, reminders), {ns}.now_ms() now
     where not exists (select from ${TAKEN} and k.kind in (n.kind, '*')) order by 1
     on conflict (kind) where to_ms is null and replay_no is null
     do update set reminders = o.reminders + excluded.reminders, last_ms = excluded.last_ms`,
    [texts(counts, (each) => each.kind), bigints(counts, (each) => each.reminders)],
  );
}

export interface Abandoned extends KindCount {
  /** The times of their records on `ready`. */
  firstMs: number;
  lastMs: number;
}

/** For what was found by reading `ready`. The groups that have the kind now have gone past it by choice. */
export async function addAbandoned(sql: Sql, all: readonly Abandoned[]): Promise<void> {
  await sql.run(
    `insert into {ns}.owed (kind, reminders, first_ms, last_ms, from_ms, to_ms, declined_by)
     select n.*, first_ms, last_ms, array(select group_no from ${TAKEN} and k.kind in (n.kind, '*'))
     from unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[]) n(kind, reminders, first_ms, last_ms)`,
    [
      texts(all, (each) => each.kind),
      bigints(all, (each) => each.reminders),
      bigints(all, (each) => each.firstMs),
      bigints(all, (each) => each.lastMs),
    ],
  );
}

/** A new group's lanes bring it what was released from `startMs` on. What came before stays owed, and not to this group. */
export async function settleWithNewGroup(tx: Transaction, groupNo: number, startMs: number): Promise<void> {
  await tx.run('update {ns}.groups set start_ms = $2 where group_no = $1', [groupNo, startMs]);
  const own = `${UNCLAIMED} and ${groupTakes('$1')}`;
  await tx.run(`delete from {ns}.owed o where ${own} and first_ms >= $2`, [groupNo, startMs]);
  await tx.run(
    `update {ns}.owed o set to_ms = least(to_ms, $2), declined_by = declined_by || $1::integer where ${own}`,
    [groupNo, startMs],
  );
}

export interface Stretch {
  owedNo: number;
  kind: string;
  fromMs: number;
  toMs: number | null;
}

const STRETCHES = 'select owed_no as "owedNo", kind, from_ms as "fromMs", to_ms as "toMs" from {ns}.owed o';

export function allStretches(sql: Sql): Promise<Stretch[]> {
  return sql.rows(STRETCHES);
}

export async function readGapsChecked(sql: Sql): Promise<number> {
  return (await oneRow<{ ms: number }>(sql, 'select gaps_checked_ms as ms from {ns}.installation')).ms;
}

/** Returns false if another process has moved it first. */
export async function moveGapsChecked(tx: Transaction, fromMs: number, toMs: number): Promise<boolean> {
  return (
    (await tx.run('update {ns}.installation set gaps_checked_ms = $2 where gaps_checked_ms = $1', [fromMs, toMs])) > 0
  );
}

/** What the group should now be given. */
export function owedTo(sql: Sql, groupNo: number): Promise<Stretch[]> {
  return sql.rows(`${STRETCHES} where ${UNCLAIMED} and $1 <> all(declined_by) and ${groupTakes('$1')}`, [groupNo]);
}

/** Whether no replay has taken any of them meanwhile. They are locked to the end of the transaction. */
export async function lockUnclaimed(tx: Transaction, owedNos: readonly number[]): Promise<boolean> {
  const text = `select from {ns}.owed o where owed_no = any($1::bigint[]) and ${UNCLAIMED} order by kind for update`;
  return (await tx.rows(text, [owedNos])).length === owedNos.length;
}

/** Makes the replay one that takes only these. */
export async function giveToReplay(tx: Transaction, replayNo: number, owedNos: readonly number[]): Promise<void> {
  await tx.run(
    `with marked as (update {ns}.replays set owed = true where replay_no = $1)
     update {ns}.owed set replay_no = $1 where owed_no = any($2::bigint[])`,
    [replayNo, owedNos],
  );
}

/** An operator's replay settles whatever lies wholly in its range. */
export async function coverByReplay(tx: Transaction, replayNo: number): Promise<void> {
  await tx.run(
    `update {ns}.owed o set replay_no = r.replay_no from {ns}.replays r
     where r.replay_no = $1 and ${UNCLAIMED} and ${groupTakes('r.group_no')} and o.kind = coalesce(r.kind, o.kind)
       and r.from_ms <= o.first_ms and r.to_ms >= o.last_ms`,
    [replayNo],
  );
}

/** What a replay may take. Undefined for an operator's, which takes all that it reads. */
export async function stretchesOf(sql: Sql, replayNo: number): Promise<Stretch[] | undefined> {
  const [replay] = await sql.rows<{ owed: boolean }>('select owed from {ns}.replays where replay_no = $1', [replayNo]);
  return replay?.owed === false
    ? undefined
    : sql.rows(`${STRETCHES} where replay_no = $1 and not dismissed`, [replayNo]);
}

/**
 * Call before a replay is cancelled, or its group loses a kind or is removed. What it has yet to deliver is owed again,
 * and a group does not take back by itself what an operator has cancelled.
 */
export async function takeBackFromReplays(
  sql: Sql,
  of: { replayNo?: number; groupNo?: number; kind?: string | undefined },
) {
  await sql.run(
    `update {ns}.owed o set replay_no = null, to_ms = coalesce(o.to_ms, r.to_ms),
       declined_by = case when r.replay_no = $1 then declined_by || r.group_no else declined_by end
     from {ns}.replays r where r.replay_no = o.replay_no and ${IN_REPLAY}
       and (r.replay_no = $1 or r.group_no = $2) and coalesce($3, '*') in (o.kind, '*')`,
    [of.replayNo ?? null, of.groupNo ?? null, of.kind ?? null],
  );
}

export interface OwedKind extends KindCount {
  firstMs: number;
  lastMs: number;
  /** The groups that have a handler for it now, and whether one of them takes it by itself when it runs. */
  groups: string[];
  isClaimable: boolean;
}

/** What waits for a handler or an operator: the largest kinds, and the sum of all. */
export async function readOwed(
  sql: Sql,
  kind?: string,
): Promise<{ kinds: OwedKind[]; total: { kinds: number; reminders: number; firstMs: number } }> {
  const rows = await sql.rows<OwedKind & { allKinds: number; all: number; allFirstMs: number }>(
    `select sums.*, array(select distinct g.name from ${TAKEN} and k.kind in (sums.kind, '*') order by 1) as groups,
       exists (select from {ns}.owed o, ${TAKEN} and k.kind in (o.kind, '*')
         and o.kind = sums.kind and ${UNCLAIMED} and g.group_no <> all(o.declined_by)) as "isClaimable"
     from (
       select kind, sum(reminders)::bigint as reminders, min(first_ms) as "firstMs", max(last_ms) as "lastMs",
         count(*) over () as "allKinds", (sum(sum(reminders)) over ())::bigint as all,
         min(min(first_ms)) over () as "allFirstMs"
       from {ns}.owed o where ${UNCLAIMED} and kind = coalesce($1, kind) group by 1 order by 2 desc, 1 limit ${KINDS_SHOWN}) sums`,
    [kind ?? null],
  );
  const total = {
    kinds: rows[0]?.allKinds ?? 0,
    reminders: rows[0]?.all ?? 0,
    firstMs: rows[0]?.allFirstMs ?? Infinity,
  };
  return { kinds: rows.map(({ allKinds, all, allFirstMs, ...rest }) => rest), total };
}

/** The kinds that a group's replays have yet to bring it, oldest first. Paused ones are left out. */
export function owedInReplays(sql: Sql, groupNo: number, limit: number): Promise<(KindCount & { firstMs: number })[]> {
  return sql.rows(
    `select o.kind, sum(reminders)::bigint as reminders, min(first_ms) as "firstMs"
     from {ns}.owed o join {ns}.replays r using (replay_no) where r.group_no = $1 and ${IN_REPLAY}
       and o.kind not in (select kind from {ns}.group_kinds where group_no = $1 and paused)
     group by 1 order by 3, 1 limit $2`,
    [groupNo, limit],
  );
}

/** The earliest release and the earliest stretch of what waits for a handler or an operator. Infinity if nothing does. */
export async function owedSince(sql: Sql): Promise<{ firstMs: number; fromMs: number }> {
  const text = `select min(first_ms) as first, min(from_ms) as from from {ns}.owed o where ${UNCLAIMED}`;
  const { first, from } = await oneRow<{ first: number | null; from: number | null }>(sql, text);
  return { firstMs: first ?? Infinity, fromMs: from ?? Infinity };
}

/** Of one kind, or of all. The rows stay for a while, so that a later stretch does not reach back over them. */
export async function dismissOwed(sql: Sql, kind: string | undefined): Promise<void> {
  await sql.run(
    `update {ns}.owed o set dismissed = true, to_ms = coalesce(to_ms, {ns}.now_ms())
     where ${UNCLAIMED} and kind = coalesce($1, kind)`,
    [kind ?? null],
  );
}
