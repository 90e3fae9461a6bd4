/** Everything that the tables hold under some ids. Each read is an index probe per id, and returns a bounded number. */

import type { IdMark, KindMark, TagMark } from '../../core/flow/marks.js';
import type { MissedOccurrences, RecordedDelivery } from '../../core/history/story.js';
import type { Reminder } from '../../core/model.js';
import type { DeadReason } from '../delivery/dead-letters.js';
import { sameDelivery } from '../delivery/delivery-rule.js';
import { type CatalogRow, LATEST_COMMANDS, readCatalog } from '../flow/catalog.js';
import { STOPS } from '../flow/mark-rule.js';
import { byteas, texts } from '../pg/arrays.js';
import type { StoredFailure } from '../pg/columns.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';

/** `body` is an encoded reminder, or for `released` a delivery. */
export interface BodyRow {
  id: string;
  place: 'parked' | 'series' | 'released';
  rule: string | null;
  anchorMs: number | null;
  body: Buffer;
}

export interface LetterRow {
  id: string;
  deadNo: number;
  deadMs: number;
  /** Null while it is kept. */
  discardedMs: number | null;
  source: string;
  group: string | null;
  reason: DeadReason;
  error: string;
  attempts: number;
}

export interface IdRows {
  catalog: CatalogRow[];
  bodies: BodyRow[];
  revisions: { id: string; position: Buffer }[];
  marks: IdMark[];
  dropped: { id: string; commandId: Buffer }[];
  ledger: (RecordedDelivery & { failures: StoredFailure[] })[];
  letters: LetterRow[];
}

const IDS = 'unnest($1::text[]) u(wanted)';

const BODIES = `
  select wanted as id, b.* from ${IDS}, lateral (
    (select 'parked' as place, null as rule, null::bigint as "anchorMs", body from {ns}.parked
     where id = u.wanted order by due_ms + 0, position limit 3)
    union all (select 'series', rule, anchor_ms, body from {ns}.series where id = u.wanted)
    union all (select 'released', null, null, body from {ns}.pending where id = u.wanted order by due_ms desc limit 1)
    union all (select 'released', null, null, value from {ns}.dead_letters where id = u.wanted and generation is not null
      order by due_ms desc limit 1)
  ) b`;

const REVISIONS = `
  select r.* from ${IDS}, lateral (select * from {ns}.series_revisions where id = u.wanted order by position desc limit 1) r`;

const MARKS = `
  select id, command_id as "commandId", position, replaces, due_ms as "dueAt"
  from ${IDS}, lateral (select * from {ns}.marks where id = u.wanted order by position desc limit $2) m`;

const DROPPED = `
  select id, command_id as "commandId" from ${IDS},
    lateral (select * from {ns}.cancelled_at_release where id = u.wanted and occurrence = 0 order by at_ms desc limit $2) c`;

// The ledger keeps the rows of a group that has been removed, so the groups are found there, each by one probe.
const nextGroup = (after: string) => leastOf('group_no', `ledger where id = u.wanted and group_no > ${after}`);
const GROUPS_OF_ID = `lateral (
  with recursive found(group_no) as (
    select ${nextGroup('-1')} union all select ${nextGroup('found.group_no')} from found where found.group_no is not null)
  select group_no, coalesce(name, '(removed group ' || group_no || ')') as name, observes is true as observes
  from found left join {ns}.groups using (group_no) where group_no is not null)`;

const LEDGER = `
  select l.id, g.name as group, g.observes, l.generation, l.occurrence, l.kind, l.command_id as "commandId", l.due_ms as "dueAt",
    l.outcome, coalesce(p.attempts, l.attempts) as attempts,
    floor(date_part('epoch', l.recorded_at) * 1000)::bigint as "recordedAt",
    coalesce(p.lease is not null and p.run_at_ms > {ns}.now_ms(), false) as running,
    case when p.lease is null and p.resume_ms is null then p.run_at_ms end as "nextRetryAt",
    p.snoozed_until_ms as "snoozedUntil", coalesce(p.failures, d.failures, '[]') as failures,
    (select id from {ns}.pending h
     where p.resume_ms is not null and h.group_no = p.group_no and h.line = p.line and h.resume_ms is null) as "waitsBehind"
  from ${IDS} cross join ${GROUPS_OF_ID} g cross join lateral (
    (select * from {ns}.ledger where id = u.wanted and group_no = g.group_no and occurrence > 0
     order by occurrence desc limit $2)
    union all
    (select * from {ns}.ledger where id = u.wanted and group_no = g.group_no and occurrence = 0
     order by recorded_at desc limit $2)
  ) l
  left join lateral (select * from {ns}.pending p where l.outcome = 'pending' and ${sameDelivery('p', 'l')} limit 1) p on true
  left join lateral (
    select jsonb_build_array(jsonb_build_object('message', error)) as failures
    from {ns}.dead_letters d where l.outcome = 'dead' and ${sameDelivery('d', 'l')} limit 1
  ) d on true`;

const LETTER = 'id, dead_no, dead_ms, source, group_no, reason, error, attempts';
const LETTERS = `
  select id, dead_no as "deadNo", dead_ms as "deadMs", discarded_ms as "discardedMs", source, g.name as group, reason,
    error, attempts
  from ${IDS} cross join lateral (
    (select ${LETTER}, null::bigint as discarded_ms from {ns}.dead_letters where id = u.wanted order by dead_no + 0 desc limit $2)
    union all (select ${LETTER}, discarded_ms from {ns}.discarded where id = u.wanted order by dead_no + 0 desc limit $2)
  ) d left join {ns}.groups g using (group_no)`;

/**
 * Reads in the order in which a reminder moves, so one that moves meanwhile is seen twice rather than never.
 * `+ 0` keeps the planner from walking an index on the sort key in search of the id.
 */
export async function readIdRows(
  sql: Sql,
  ids: readonly string[],
  limit: { commands: number; deliveries: number },
): Promise<IdRows> {
  const wanted = texts(ids, String);
  return {
    catalog: await readCatalog(sql, ids, limit.commands),
    bodies: await sql.rows(BODIES, [wanted]),
    revisions: await sql.rows(REVISIONS, [wanted]),
    marks: await sql.rows(MARKS, [wanted, limit.commands]),
    dropped: await sql.rows(DROPPED, [wanted, limit.commands]),
    ledger: await sql.rows(LEDGER, [wanted, limit.deliveries]),
    letters: await sql.rows(LETTERS, [wanted, limit.deliveries]),
  };
}

/** The bytes of the parts of `readIdRows` and `readPayloads` that can be large, without fetching them. */
export async function readIdSizes(
  sql: Sql,
  ids: readonly string[],
  limit: { commands: number },
): Promise<Map<string, number>> {
  // A payload comes from a body where there is one, and otherwise from one command of the catalog.
  const rows = await sql.rows<{ id: string; bytes: number }>(
    `select id, (greatest(sum(body), max(payload)) + sum(other))::bigint as bytes from (
       select id, 0 as body, "payloadBytes" as payload, octet_length(concat(tags, details)) as other from (${LATEST_COMMANDS}) c
       union all select id, octet_length(body), 0, 0 from (${BODIES}) b
       union all select id, 0, 0, octet_length(failures::text) from (${LEDGER}) l
     ) parts group by id`,
    [texts(ids, String), limit.commands],
  );
  return new Map(rows.map(({ id, bytes }) => [id, bytes]));
}

/** For each reminder and each of its tags, the first cancel that stops it, with all its copies. */
export async function readTagMarks(
  sql: Sql,
  reminders: readonly Pick<Reminder, 'tags' | 'position'>[],
): Promise<TagMark[]> {
  const asked = reminders.flatMap(({ tags, position }) => tags.map((tag) => ({ tag, position })));
  if (asked.length === 0) return [];
  return sql.rows(
    `select copy.* from (
       select distinct m.* from (
         select array[tag] as tags, position from unnest($1::text[], $2::bytea[]) a(tag, position)
       ) r, lateral (
         select tag, command_id from {ns}.tag_marks m where m.tag || '' = r.tags[1] and m.position > r.position
           and (select ${STOPS.tag_marks('m', 'r')}) order by m.position limit 1
       ) m
     ) cancel, lateral (
       select tag, command_id as "commandId", position from {ns}.tag_marks
       where tag = cancel.tag and command_id = cancel.command_id offset 0
     ) copy`,
    [texts(asked, (a) => a.tag), byteas(asked, (a) => a.position)],
  );
}

/** For each reminder, the first cancel by kind that stops it. */
export async function readKindMarks(sql: Sql, reminders: readonly Pick<Reminder, 'kind' | 'position'>[]) {
  if (reminders.length === 0) return [];
  return sql.rows<KindMark>(
    `select distinct m.kind, command_id as "commandId", position, scheduled_from_ms as "scheduledFrom",
       scheduled_to_ms as "scheduledTo"
     from unnest($1::text[], $2::bytea[]) r(of_kind, at), lateral (
       select * from {ns}.kind_marks
       where covers @> {ns}.kind_time(of_kind, {ns}.position_ms(at)) and kind || '' = of_kind and position > at
       order by position limit 1
     ) m`,
    [texts(reminders, (r) => r.kind), byteas(reminders, (r) => r.position)],
  );
}

/** What a series has skipped since a time. Release may skip a second copy of an occurrence, which does not count. */
export async function readMissed(sql: Sql, id: string, sinceMs: number): Promise<MissedOccurrences | undefined> {
  const { count, firstMs } = await oneRow<{ count: number | null; firstMs: number }>(
    sql,
    `select sum(occurrences)::bigint as count, min(due_ms) as "firstMs" from {ns}.series_skips s
     where id = $1 and due_ms >= $2 and not exists (select from {ns}.groups g, lateral (
       select from {ns}.ledger where id = $1 and group_no = g.group_no and occurrence = s.due_ms offset 0) l)`,
    [id, sinceMs],
  );
  return count === null ? undefined : { count, firstDueAt: new Date(firstMs) };
}
