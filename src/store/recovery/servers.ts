/** The servers on which this database has run, and what was lost between one and the next. */
import { oneRow, type Sql, type Transaction } from '../pg/sql.js';

/** Up to this long, outside effects are made again without asking. Whoever gets them is likely to remember their keys. */
export const SHORT_GAP_MS = 300_000;

const REACHED = '(select coalesce(max(applied_through_ms), 0) from {ns}.watermarks where partition >= 0)';

/** Whether a group `g` has yet to be told what to do about the outside effects of a long gap. */
export const AWAITS_DECISION = `exists (select from {ns}.servers s
  where s.lost_through_ms - s.reached_ms >= ${SHORT_GAP_MS} and s.seen_ms > greatest(g.recovered_ms, g.created_ms))`;

export interface ServerState {
  name: string;
  /** How far the routers have got. */
  reachedMs: number;
}

export function readServer(sql: Sql): Promise<ServerState> {
  return oneRow(sql, `select {ns}.server_name() as name, ${REACHED} as "reachedMs"`);
}

/** Call before any router works on the server. Returns how far they had got when it was first seen. */
export async function noteServer(sql: Sql, { name, reachedMs }: ServerState): Promise<number> {
  const text = `insert into {ns}.servers as s (name, reached_ms) values ($1, $2)
    on conflict (name) do update set name = s.name returning reached_ms as ms`;
  return (await oneRow<{ ms: number }>(sql, text, [name, reachedMs])).ms;
}

export interface Gap {
  server: string;
  fromMs: number;
  /** Null if no loss is known. */
  throughMs: number | null;
}

const GAP = 'name as server, reached_ms as "fromMs", lost_through_ms as "throughMs"';

/** The change of server at which a commit of that time was lost. If the clocks leave it in doubt, the latest. */
export function findGap(sql: Sql, lostAtMs: number): Promise<Gap> {
  return oneRow(
    sql,
    `select ${GAP} from {ns}.servers
     order by seen_ms > $1 desc, case when seen_ms > $1 then seen_ms else -seen_ms end limit 1`,
    [lostAtMs],
  );
}

/** Extends a gap. When it is first known, every group waits until the marks are complete again, as after a pause. */
export async function widenGap(tx: Transaction, server: string, lostAtMs: number): Promise<Gap & { isNew: boolean }> {
  const { isNew } = await oneRow<{ isNew: boolean }>(
    tx,
    'select lost_through_ms is null as "isNew" from {ns}.servers where name = $1 for update',
    [server],
  );
  if (isNew) await tx.run('update {ns}.groups set resumed_ms = {ns}.now_ms(), assumes_done = false');
  const text = `update {ns}.servers set lost_through_ms = greatest(lost_through_ms, reached_ms, $2) where name = $1 returning ${GAP}`;
  return { ...(await oneRow<Gap>(tx, text, [server, lostAtMs])), isNew };
}

export async function readGaps(sql: Sql): Promise<(Gap & { throughMs: number })[]> {
  return sql.rows(`select ${GAP} from {ns}.servers where lost_through_ms is not null order by seen_ms`);
}

export async function groupsAwaitingDecision(sql: Sql): Promise<string[]> {
  const text = `select name from {ns}.groups g where ${AWAITS_DECISION} order by name`;
  return (await sql.rows<{ name: string }>(text)).map(({ name }) => name);
}

export async function saveDecision(sql: Sql, groups: readonly string[], assumesDone: boolean): Promise<void> {
  const text = 'update {ns}.groups set recovered_ms = {ns}.now_ms(), assumes_done = $2 where name = any($1)';
  await sql.run(text, [groups, assumesDone]);
}
