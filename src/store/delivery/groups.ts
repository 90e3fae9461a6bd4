/** A consumer group's own rows: its registration, its kinds, its pauses and its counts. */

import type { Retry } from '../../core/flow/retry.js';
import { bigints, texts } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';
import { AWAITS_DECISION } from '../recovery/servers.js';

export interface GroupState {
  /** False once an operator has removed the group. */
  exists: boolean;
  paused: boolean;
  /** Registered by any of the group's processes. */
  kinds: string[];
  pausedKinds: string[];
  /** The database went back a long way. Outside effects wait for an operator, who may say that they are done. */
  awaitsDecision: boolean;
  assumesDone: boolean;
  /** The service in whose database its effects commit. */
  serviceId: string | null;
}

export async function findGroup(sql: Sql, name: string): Promise<number | undefined> {
  const [row] = await sql.rows<{ group_no: number }>('select group_no from {ns}.groups where name = $1', [name]);
  return row?.group_no;
}

/** What takes a group's deliveries. `ripen consume` is a printer or a webhook. */
export type ConsumerSort = 'program' | 'pull' | 'printer' | 'webhook';

interface Sort {
  observes: boolean;
  consumer: ConsumerSort;
}

interface NewGroup extends Sort {
  name: string;
  kinds: readonly string[];
  serviceId?: string | undefined;
  pull?: Pull | undefined;
}

/** Returns undefined if the group exists already. */
export async function addGroup(sql: Sql, group: NewGroup): Promise<number | undefined> {
  const { name, serviceId = null, pull, observes, consumer, kinds } = group;
  const [row] = await sql.rows<{ group_no: number }>(
    `with added as (
       insert into {ns}.groups (name, service_id, pull, observes, consumer) values ($1, $2, $3, $4, $5)
       on conflict do nothing returning group_no
     ), kinds as (insert into {ns}.group_kinds (group_no, kind) select group_no, unnest($6::text[]) from added)
     select group_no from added`,
    [name, serviceId, pull ? JSON.stringify(pull) : null, observes, consumer, kinds],
  );
  return row?.group_no;
}

/** Null if none has started since the group's sort began to be recorded. */
export async function readConsumer(sql: Sql, groupNo: number): Promise<ConsumerSort | null> {
  const text = 'select consumer from {ns}.groups where group_no = $1';
  return (await sql.rows<{ consumer: ConsumerSort | null }>(text, [groupNo]))[0]?.consumer ?? null;
}

/** What a pull group has declared, besides its kinds. */
export interface Pull {
  retry?: Retry | undefined;
}

export interface PullRow {
  groupNo: number;
  /** Null if the group has consumers of its own. */
  pull: Pull | null;
  observes: boolean;
  kinds: string[];
}

export async function readPull(sql: Sql, name: string): Promise<PullRow | undefined> {
  const [row] = await sql.rows<PullRow>(
    `select group_no as "groupNo", pull, observes,
       array(select kind from {ns}.group_kinds k where k.group_no = g.group_no and handled order by 1) as kinds
     from {ns}.groups g where name = $1`,
    [name],
  );
  return row;
}

export async function savePull(sql: Sql, name: string, pull: Pull): Promise<void> {
  await sql.run('update {ns}.groups set pull = $2 where name = $1 and pull <> $2', [name, JSON.stringify(pull)]);
}

export async function saveSort(sql: Sql, groupNo: number, { observes, consumer }: Sort): Promise<void> {
  await sql.run(
    `update {ns}.groups set observes = $2, consumer = $3
     where group_no = $1 and (observes, consumer) is distinct from ($2, $3)`,
    [groupNo, observes, consumer],
  );
}

export async function registerKinds(sql: Sql, groupNo: number, kinds: readonly string[]): Promise<void> {
  await sql.run(
    `insert into {ns}.group_kinds as k (group_no, kind, gained_ms)
     select $1, kind, {ns}.now_ms() from unnest($2::text[]) kind order by kind
     on conflict (group_no, kind) do update set handled = true, gained_ms = excluded.gained_ms where not k.handled`,
    [groupNo, kinds],
  );
}

// A cancel that was sent during a pause must stop its reminder, so the pause lasts until that cancel is in the marks.
const IS_PAUSED = `(paused or resumed_ms > 0 and resumed_ms > (select coalesce(through_ms, 0) from {ns}.marks_watermark))`;

export function readGroupState(sql: Sql, groupNo: number): Promise<GroupState> {
  return oneRow(
    sql,
    `select g.paused is not null as exists, coalesce(${IS_PAUSED}, true) as paused, g.service_id as "serviceId",
       ${AWAITS_DECISION} as "awaitsDecision", g.assumes_done as "assumesDone",
       array(select kind from {ns}.group_kinds where group_no = $1 and handled) as kinds,
       array(select kind from {ns}.group_kinds where group_no = $1 and ${IS_PAUSED}) as "pausedKinds"
     from (select) one left join {ns}.groups g on g.group_no = $1`,
    [groupNo],
  );
}

export async function touchGroup(sql: Sql, groupNo: number): Promise<void> {
  await sql.run('update {ns}.groups set seen_ms = {ns}.now_ms() where group_no = $1', [groupNo]);
}

export interface Tally {
  kind: string;
  event: 'duplicate' | 'passed_over';
  total: number;
}

export async function addTallies(sql: Sql, groupNo: number, tallies: readonly Tally[]): Promise<void> {
  if (tallies.length === 0) return;
  await sql.run(
    `insert into {ns}.tallies as t
     select g.group_no, u.*, {ns}.now_ms() from {ns}.groups g, unnest($2::text[], $3::text[], $4::bigint[]) u
     where g.group_no = $1 order by 2, 3
     on conflict (group_no, kind, event) do update set total = t.total + excluded.total, last_ms = excluded.last_ms`,
    [groupNo, texts(tallies, (t) => t.kind), texts(tallies, (t) => t.event), bigints(tallies, (t) => t.total)],
  );
}
