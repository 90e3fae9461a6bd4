import { type IdMark, type KindMark, Marks, type Subject, type TagMark } from '../../core/flow/marks.js';
import { isAfter, LAST_POSITION, positionMs, positionPartition } from '../../core/flow/position.js';
import type { Reminder } from '../../core/model.js';
import { bigints, booleans, byteas, integers, texts } from '../pg/arrays.js';
import { oneRow, type Sql } from '../pg/sql.js';
import { decidingKindMarks, decidingTagMarks, type Suspect } from './deciding-marks.js';
import { STOPS } from './mark-rule.js';
import { deleteParked, deleteSeriesAt } from './stopped-rows.js';
import { tagMarksAfter } from './unfiled-marks.js';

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

type Facts = Omit<MarksView, 'marks' | 'undeclared'> & { hasMarks: boolean };

/** A row of `latest_marks`, or the one that has the `facts`. */
interface MarkRow {
  source: 'id' | 'tag' | 'unfiled' | 'kind' | 'undeclared' | null;
  name: string;
  commandId: Buffer;
  position: Buffer;
  a: number;
  b: number;
  flag: boolean;
  facts: Facts | null;
}

// An id that is replaced at every keystroke gathers any number of marks, and its latest decide. Most kinds have no more
// cancels than this, and reading them all costs less than a lookup for each reminder.
const LATEST_MARKS = 16;

const ASK_FACTS = `select {ns}.now_ms() as "nowMs", {ns}.applied_through_ms() as "watermarkMs", has_marks as "hasMarks",
  has_series as "hasSeries", has_moves as "hasMoves", has_conflicts as "hasConflicts",
  floor(date_part('epoch', clock_timestamp()) * 1e6)::bigint as "answeredUs" from {ns}.obstacles()`;
const ASK_MARKS = `select source, name, command_id as "commandId", position, a, b, flag, null::json as facts
  from {ns}.latest_marks($1, $2, $3, ${LATEST_MARKS})
  union all select null, null, null, null, null, null, null, to_json(facts) from (${ASK_FACTS}) facts`;

/**
 * Enough marks to decide the subjects' fate, and no other reminder's. Where several stop a subject, the earliest may be
 * left out. It takes one statement, unless a subject is older than a cancel of its tag, or many of its kind.
 */
export async function readMarks(sql: Sql, subjects: readonly Subject[]): Promise<MarksView> {
  const [ids, tags, kinds] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const subject of subjects) {
    ids.add(subject.id);
    kinds.add(subject.kind);
    for (const tag of subject.tags) tags.add(tag);
  }
  const names = [ids, tags, kinds].map((set) => texts([...set], String));
  const rows = await sql.rows<MarkRow>(ASK_MARKS, names);
  const view = viewOf(rows.find(({ facts }) => facts)?.facts as Facts);
  const { marks, undeclared } = view;
  // For each name, the position of the latest cancel that has not been read.
  const latest = { tag: new Map<string, Buffer>(), kind: new Map<string, Buffer>() };
  const unfiled = new Set<string>();
  for (const { source, name, commandId, position, a, b, flag } of rows) {
    if (source === 'undeclared') undeclared.set(name, positionMs(position));
    else if (source === 'id')
      marks.addId({ id: name, commandId, position, replaces: flag, dueAt: a, continues: b === 1 });
    else if (source === 'unfiled') unfiled.add(name);
    else if (source === 'kind' && !flag)
      marks.addKind({ kind: name, commandId, position, scheduledFrom: a, scheduledTo: b });
    else if (source) latest[source].set(name, position);
  }
  const crowded = subjects.filter(({ id }) => marks.countFor(id) >= LATEST_MARKS);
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

function viewOf({ hasMarks: _, ...facts }: Facts): MarksView {
  return { ...facts, marks: new Marks(), undeclared: new Map() };
}

const READS_BEFORE_ASKING_AGAIN = 1000;

/** Reads marks for one batch after another, and sends no ids while there is no mark at all. */
export class MarksReader {
  #expectMarksFor = 0;

  constructor(private readonly sql: Sql) {}

  /** How the next `read` begins, if that needs no values. A transaction can send it with its BEGIN. */
  get firstQueries(): string[] {
    return this.#expectMarksFor > 0 ? [] : [ASK_FACTS];
  }

  async read(subjects: readonly Subject[], sql = this.sql): Promise<MarksView> {
    if (this.#expectMarksFor-- <= 0) {
      const facts = await oneRow<Facts>(sql, ASK_FACTS);
      if (!facts.hasMarks) return viewOf(facts);
      this.#expectMarksFor = READS_BEFORE_ASKING_AGAIN;
    }
    return readMarks(sql, subjects);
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
