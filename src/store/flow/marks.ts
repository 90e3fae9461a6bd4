import { type IdMark, type KindMark, Marks, type Subject, type TagMark } from '../../core/flow/marks.js';
import { isAfter, LAST_POSITION, positionMs, positionPartition } from '../../core/flow/position.js';
import type { Reminder } from '../../core/model.js';
import { bigints, booleans, byteas, integers, texts } from '../pg/arrays.js';
import { leastOf, oneRow, type Sql } from '../pg/sql.js';
import { decidingKindMarks, decidingTagMarks, type Suspect } from './deciding-marks.js';
import { STOPS } from './mark-rule.js';
import { deleteParked, deleteSeriesAt } from './stopped-rows.js';
import { hasUnfiled, tagMarksAfter } from './unfiled-marks.js';
import { APPLIED } from './watermarks.js';

/** The clock and the watermark from one snapshot, and marks that are at least as recent. */
export interface MarksView {
  nowMs: number;
  /** The clock again, as the answer was made. `nowMs` is from before the planning, and rounded down. */
  answeredUs: number;
  watermarkMs: number;
  marks: Marks;
  /** By id, the time of the first replace by a series that waits to be applied. It may yet leave a mark behind the watermark. */
  undeclared: Map<string, number>;
  hasSeries: boolean;
  hasMoves: boolean;
  /** Whether the catalog may have foreseen a conflict. */
  hasConflicts: boolean;
}

/** Whether the id's marks through this time are still unknown, however far the watermark is. */
export function awaitsDeclaration({ undeclared }: MarksView, id: string, throughMs: number): boolean {
  return (undeclared.get(id) ?? Infinity) <= throughMs;
}

type MarkRow = {
  name: string;
  commandId: Buffer;
  position: Buffer;
  a: number;
  b: number;
  flag: boolean;
  source: 'clock' | 'answered' | 'id' | 'tag' | 'unfiled' | 'kind' | 'conflicts' | 'undeclared';
};

// An id that is replaced at every keystroke gathers any number of marks, and its latest decide.
const MARKS_PER_ID = 16;
// Most kinds have no more cancels than this, and reading them all costs less than a lookup for each reminder.
const MARKS_PER_KIND = 16;
const SOME_MOVE = leastOf('id', 'moves');
const HAS_CONFLICTS = `${leastOf('id', 'reused_ids')} is not null`;
const SOME_UNDECLARED = leastOf('position', 'series_commands where replaces');
const ANSWERED_US = `floor(date_part('epoch', clock_timestamp()) * 1e6)::bigint`;
const HAS_SERIES = `${leastOf('id', 'series')} is not null`;

// A planner that expects about `count` rows would fetch them all and sort them, however many there are. One that cannot
// see the limit walks the index instead. The outer limit keeps its estimate low, so that it compiles nothing.
const latestOf = (rows: string, count: number) =>
  `select * from (select * from {ns}.${rows} order by position desc limit (select ${count})) latest limit ${count}`;

const clockRow = (name: string, watermark: string, flag: string) =>
  `select 'clock' as source, ${name} as name, null::bytea as "commandId", null::bytea as position,
    {ns}.now_ms() as a, ${watermark} as b, ${flag} as flag`;
// Postgres takes longer to plan the whole than to run it, and an attempt needs only the time.
const CLOCK = {
  whole: `${clockRow(SOME_MOVE, 'through_ms', HAS_SERIES)} from ${APPLIED}
    union all select 'answered', null, null, null, ${ANSWERED_US}, null, false
    union all select 'conflicts', null, null, null, null, null, true where ${HAS_CONFLICTS}
    union all select 'undeclared', s.id, null, position, null, null, false
      from unnest($1::text[]) s(id), lateral (
        select position from (select position, replaces from {ns}.series_commands where id = s.id order by position offset 0) c
        where replaces limit 1) c
      where ${SOME_UNDECLARED} is not null`,
  alone: clockRow('null::text', 'null::bigint', 'false'),
};

// Of a tag this gives only where its latest cancel stands, and a kind's row is flagged if it is one too many.
// `tag || ''` is how the index spells the tag.
const AND_MARKS = `
  union all select 'id', m.id, command_id, position, due_ms, continues::integer, replaces
    from unnest($1::text[]) s(id),
      lateral (${latestOf('marks where id = s.id', MARKS_PER_ID)}) m
  union all select 'tag', s.tag, null, position, null, null, false
    from unnest($2::text[]) s(tag),
      lateral (select position from {ns}.tag_marks where tag || '' = s.tag order by position desc limit 1) m
  union all select 'unfiled', s.tag, null, null, null, null, false from unnest($2::text[]) s(tag) where ${hasUnfiled('s.tag')}
  union all select 'kind', s.kind, command_id, position, scheduled_from_ms, scheduled_to_ms, nth > ${MARKS_PER_KIND}
    from unnest($3::text[]) s(kind), lateral (
      select *, row_number() over (order by position desc) as nth
      from (${latestOf('kind_marks where kind = s.kind', MARKS_PER_KIND + 1)}) k) m`;

/**
 * Enough marks to decide the subjects' fate, and no other reminder's. Where several stop a subject, the earliest may be
 * left out. It takes one statement, unless a subject is older than a cancel of its tag, or many of its kind.
 */
export function readMarks(sql: Sql, subjects: readonly Subject[]): Promise<MarksView> {
  return readAfter(CLOCK.whole, sql, subjects);
}

async function readAfter(clock: string, sql: Sql, subjects: readonly Subject[]): Promise<MarksView> {
  const [ids, tags, kinds] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const subject of subjects) {
    ids.add(subject.id);
    kinds.add(subject.kind);
    for (const tag of subject.tags) tags.add(tag);
  }
  const marks = new Marks();
  const undeclared = new Map<string, number>();
  const view = {
    nowMs: 0,
    answeredUs: 0,
    watermarkMs: 0,
    marks,
    undeclared,
    hasSeries: false,
    hasMoves: false,
    hasConflicts: false,
  };
  // For each name, the position of the latest cancel that has not been read.
  const latest = { tag: new Map<string, Buffer>(), kind: new Map<string, Buffer>() };
  const unfiled = new Set<string>();
  const names = [ids, tags, kinds].map((set) => texts([...set], String));
  for (const { source, name, commandId, position, a, b, flag } of await sql.rows<MarkRow>(clock + AND_MARKS, names)) {
    if (source === 'clock') Object.assign(view, { nowMs: a, watermarkMs: b, hasSeries: flag, hasMoves: name !== null });
    else if (source === 'answered') view.answeredUs = a;
    else if (source === 'conflicts') view.hasConflicts = true;
    else if (source === 'undeclared') undeclared.set(name, positionMs(position));
    else if (source === 'id')
      marks.addId({ id: name, commandId, position, replaces: flag, dueAt: a, continues: b === 1 });
    else if (source === 'unfiled') unfiled.add(name);
    else if (source === 'tag' || flag) latest[source].set(name, position);
    else marks.addKind({ kind: name, commandId, position, scheduledFrom: a, scheduledTo: b });
  }
  const crowded = subjects.filter(({ id }) => marks.countFor(id) >= MARKS_PER_ID);
  for (const mark of await ownMarks(sql, crowded)) marks.addId(mark);
  for (const tag of unfiled) latest.tag.set(tag, LAST_POSITION);
  if (latest.tag.size + latest.kind.size === 0) return view;

  const olderThan = (cancels: ReadonlyMap<string, Buffer>, namesOf: (subject: Subject) => readonly string[]) => {
    const suspects: Suspect[] = [];
    for (const subject of subjects) {
      for (const name of namesOf(subject)) {
        const cancelledAt = cancels.get(name);
        if (!cancelledAt) continue;
        const position = marks.positionOf(subject);
        if (isAfter(cancelledAt, position)) suspects.push({ name, position });
      }
    }
    return suspects;
  };
  const byTag = olderThan(latest.tag, ({ tags }) => tags);
  const byKind = olderThan(latest.kind, ({ kind }) => [kind]);
  const isUnfiled = ({ name }: Suspect) => unfiled.has(name);
  const filed = byTag.filter((suspect) => !isUnfiled(suspect));
  for (const mark of await decidingTagMarks(sql, filed)) marks.addTag(mark);
  for (const mark of await tagMarksAfter(sql, byTag.filter(isUnfiled))) marks.addTag(mark);
  for (const mark of await decidingKindMarks(sql, byKind)) marks.addKind(mark);
  return view;
}

/**
 * A resent `replace` is judged from its own mark, however many have followed it. The lookup is written as a range so
 * that only the primary key can serve it: the index on the id and position would walk all of the id's marks.
 */
async function ownMarks(sql: Sql, subjects: readonly Subject[]): Promise<IdMark[]> {
  if (subjects.length === 0) return [];
  return sql.rows(
    `select m.id, m.command_id as "commandId", m.position, replaces, due_ms as "dueAt", continues
     from unnest($1::text[], $2::bytea[], $3::bytea[]) s(id, command_id, position), lateral (
       select * from {ns}.marks where (id, command_id) >= (s.id, s.command_id) order by id, command_id limit 1
     ) m where m.id = s.id and m.command_id = s.command_id and m.position <> s.position`,
    [texts(subjects, (s) => s.id), byteas(subjects, (s) => s.commandId), byteas(subjects, (s) => s.position)],
  );
}

const ANY_MARK = `coalesce(${leastOf('id', 'marks')}, ${leastOf('tag', 'tag_marks')}, (select kind from {ns}.kind_marks limit 1),
  ${leastOf('bucket', 'unfiled_tag_marks')}::text, ${SOME_UNDECLARED}::text) is not null`;
const ASK_ANY_MARK = `select {ns}.now_ms() as "nowMs", ${ANY_MARK} as marked`;
const ASK_VIEW = `${ASK_ANY_MARK}, ${ANSWERED_US} as "answeredUs", through_ms as "watermarkMs",
  ${HAS_SERIES} as "hasSeries", ${SOME_MOVE} is not null as "hasMoves", ${HAS_CONFLICTS} as "hasConflicts" from ${APPLIED}`;
const READS_BEFORE_ASKING_AGAIN = 1000;

/** Reads marks for one batch after another, and sends no ids while there is no mark at all. */
export class MarksReader {
  #expectMarksFor = 0;

  constructor(private readonly sql: Sql) {}

  /** How the next `read` begins, if that needs no values. A transaction can send it with its BEGIN. */
  get firstQueries(): string[] {
    return this.#expectMarksFor > 0 ? [] : [ASK_ANY_MARK];
  }

  async read(subjects: readonly Subject[], sql = this.sql): Promise<Pick<MarksView, 'nowMs' | 'marks'>> {
    return (await this.#ifUnmarked(sql, ASK_ANY_MARK)) ?? readAfter(CLOCK.alone, sql, subjects);
  }

  async view(subjects: readonly Subject[], sql = this.sql): Promise<MarksView> {
    return (await this.#ifUnmarked(sql, ASK_VIEW)) ?? readMarks(sql, subjects);
  }

  /** As much of the view as `text` asks for. */
  async #ifUnmarked(sql: Sql, text: string): Promise<MarksView | undefined> {
    if (this.#expectMarksFor-- > 0) return undefined;
    const { marked, ...view } = await oneRow<MarksView & { marked: boolean }>(sql, text);
    if (marked) this.#expectMarksFor = READS_BEFORE_ASKING_AGAIN;
    return marked ? undefined : { ...view, marks: new Marks(), undeclared: new Map() };
  }
}

/** Writes marks, and deletes the parked reminders and series that they cancel. */
export async function addIdMarks(sql: Sql, marks: readonly IdMark[]): Promise<void> {
  await insertIdMarks(sql, marks);
  await deleteStoppedBy(sql, marks);
}

const stoppedIn = (table: string) => `select r.* from stored m, lateral (
  select ctid as address, id, position from {ns}.${table} r where ${STOPS.marks('m', 'r')} offset 0) r`;

/** Deletes the parked reminders and series that stored marks cancel. Release would drop them: this frees the rows. */
export async function deleteStoppedBy(sql: Sql, marks: readonly IdMark[]): Promise<void> {
  if (marks.length === 0) return;
  await sql.run(
    `with stored as (
       select m.* from unnest($1::text[], $2::bytea[]) s(id, command_id), lateral (
         select id, command_id, position from {ns}.marks where id = s.id and command_id = s.command_id offset 0) m
     ), stopped_parked as (${stoppedIn('parked')}), stopped_series as materialized (${stoppedIn('series')}),
     unparked as (${deleteParked('stopped_parked')})
     ${deleteSeriesAt('stopped_series')}`,
    [texts(marks, (m) => m.id), byteas(marks, (m) => m.commandId)],
  );
}

/** A resend counts once. In the key's order, so that two who write the same marks cannot deadlock. */
export async function insertIdMarks(sql: Sql, marks: readonly IdMark[]): Promise<void> {
  if (marks.length === 0) return;
  await sql.run(
    `insert into {ns}.marks (id, command_id, position, replaces, due_ms, continues, used_ms)
     select *, (select {ns}.now_ms())
     from unnest($1::text[], $2::bytea[], $3::bytea[], $4::boolean[], $5::bigint[], $6::boolean[])
       m(id, command_id, position)
     order by id collate "C", command_id, position on conflict do nothing`,
    [
      texts(marks, (m) => m.id),
      byteas(marks, (m) => m.commandId),
      byteas(marks, (m) => m.position),
      booleans(marks, (m) => m.replaces),
      bigints(marks, (m) => m.dueAt),
      booleans(marks, (m) => m.continues === true),
    ],
  );
}

/** Of a resent copy the first position stands, even if it is filed later. */
export async function addTagMarks(sql: Sql, marks: readonly TagMark[]): Promise<void> {
  if (marks.length === 0) return;
  await sql.run(
    `insert into {ns}.tag_marks as old (tag, command_id, partition, position)
     select distinct on (1, 2, 3) tag collate "C", command_id, partition, position
     from unnest($1::text[], $2::bytea[], $3::integer[], $4::bytea[]) m(tag, command_id, partition, position)
     order by 1, 2, 3, 4
     on conflict (tag, command_id, partition) do update set position = excluded.position
       where excluded.position < old.position`,
    [
      texts(marks, (m) => m.tag),
      byteas(marks, (m) => m.commandId),
      integers(marks, (m) => positionPartition(m.position)),
      byteas(marks, (m) => m.position),
    ],
  );
}

export async function addKindMarks(sql: Sql, marks: readonly KindMark[]): Promise<void> {
  for (const { commandId, kind, position, scheduledFrom, scheduledTo } of marks) {
    const text = 'insert into {ns}.kind_marks values ($1, $2, $3, $4, $5) on conflict do nothing';
    await sql.run(text, [commandId, kind, position, scheduledFrom, scheduledTo]);
  }
}

/** Keeps the janitor off marks that have just given a delivery its generation. */
export async function touchMarks(sql: Sql, marks: readonly IdMark[]): Promise<void> {
  if (marks.length === 0) return;
  await sql.run(
    `update {ns}.marks m set used_ms = {ns}.now_ms() from unnest($1::text[], $2::bytea[]) u(id, command_id)
     where m.id = u.id and m.command_id = u.command_id`,
    [texts(marks, (m) => m.id), byteas(marks, (m) => m.commandId)],
  );
}

export async function addCancelledAtRelease(sql: Sql, reminders: readonly Reminder[]): Promise<void> {
  if (reminders.length === 0) return;
  await sql.run(
    `insert into {ns}.cancelled_at_release (id, command_id, occurrence)
     select * from unnest($1::text[], $2::bytea[], $3::bigint[]) on conflict do nothing`,
    [texts(reminders, (r) => r.id), byteas(reminders, (r) => r.commandId), bigints(reminders, (r) => r.occurrence)],
  );
}
