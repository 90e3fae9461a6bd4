/** Writes dead letters, and hands those that are new to the consumers that must call `onDead`. */

import type { Erasable } from '../../core/flow/erasure.js';
import { lineOf } from '../../core/flow/order.js';
import type { Delivery, Failure, RawRecord } from '../../core/model.js';
import { erasedAmong } from '../flow/erasures.js';
import { bigints, booleans, byteas, integers, storableText, storeHeaders, texts } from '../pg/arrays.js';
import { type StoredFailure, storeFailures, storeGeneration } from '../pg/columns.js';
import type { Sql } from '../pg/sql.js';

export type DeadReason =
  /** Bytes that cannot be decoded. */
  | 'unreadable'
  /** A command that is refused at the door. */
  | 'refused'
  | 'id-conflict'
  | 'target-not-allowed'
  | 'invalid-payload'
  | 'permanent'
  | 'retries-exhausted'
  | 'crashed';

export interface DeadLetter {
  /** Names the origin: a letter with the same source is written once. */
  source: string;
  stage: string;
  reason: DeadReason;
  error: string;
  record: RawRecord;
  id?: string | null;
  kind?: string | null;
  groupNo?: number;
  /** Of a record of commands. */
  position?: Buffer;
  /** The reminder that it holds, if that can be read and is not given in `failed`. */
  about?: Erasable;
  /** Set if the group has a ledger row for it, and `record.value` is then the stored delivery. */
  failed?: { delivery: Delivery; rerun: number; attempts: number; failures: readonly Failure[]; notify: boolean };
}

/** The stage of a letter that is written ahead of time, for a conflict that a cancel may yet mend. */
export const FORESEEING_STAGE = 'catalog';

const COMMAND = 'command/';

/** The source of a letter about a whole command. Every stage and group that turns the command away shares it. */
export const commandSource = (commandId: Buffer): string => `${COMMAND}${commandId.toString('hex')}`;

export function commandOfSource(source: string): Buffer | undefined {
  return source.startsWith(COMMAND) ? Buffer.from(source.slice(COMMAND.length), 'hex') : undefined;
}

/** Returns those that are new. Leaves out those of reminders that have been erased, and conflicts that were discarded. */
export async function addDeadLetters(sql: Sql, offered: readonly DeadLetter[]): Promise<DeadLetter[]> {
  const about = (letter: DeadLetter) => letter.about ?? letter.failed?.delivery;
  const erased: Set<unknown> = await erasedAmong(
    sql,
    offered.flatMap((letter) => about(letter) ?? []),
  );
  const letters = offered.filter((letter) => !erased.has(about(letter)));
  if (letters.length === 0) return [];
  await confirmForeseen(sql, letters);
  const optional = (text: string | null | undefined) => (text == null ? null : storableText(text.slice(0, 512)));
  const written = await sql.rows<{ source: string }>(
    `insert into {ns}.dead_letters (source, stage, reason, error, id, kind, group_no, key, value, headers,
       generation, occurrence, due_ms, lane, rerun, attempts, failures, notify_ms, position, line)
     select source, stage, reason, error, id, kind, group_no, key, value, headers::jsonb,
       generation, occurrence, due_ms, lane, rerun, attempts, failures::jsonb, case when notify then 0 end, position, line
     from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::integer[], $8::bytea[],
       $9::bytea[], $10::text[], $11::bytea[], $12::bigint[], $13::bigint[], $14::text[], $15::integer[],
       $16::integer[], $17::text[], $18::boolean[], $19::bytea[], $20::text[])
       d(source, stage, reason, error, id, kind, group_no, key, value, headers,
         generation, occurrence, due_ms, lane, rerun, attempts, failures, notify, position, line)
     where reason <> 'id-conflict' or not exists (select from {ns}.discarded x where x.id = d.id and x.source = d.source offset 0)
     on conflict (source) do nothing returning source`,
    [
      texts(letters, (d) => d.source),
      texts(letters, (d) => d.stage),
      texts(letters, (d) => d.reason),
      texts(letters, (d) => storableText(d.error.slice(0, 4000))),
      texts(letters, (d) => optional(d.id)),
      texts(letters, (d) => optional(d.kind)),
      integers(letters, (d) => d.groupNo ?? null),
      byteas(letters, (d) => d.record.key),
      byteas(letters, (d) => d.record.value),
      texts(letters, (d) => JSON.stringify(storeHeaders(d.record.headers))),
      byteas(letters, (d) => (d.failed ? storeGeneration(d.failed.delivery.generation) : null)),
      bigints(letters, (d) => d.failed?.delivery.occurrence ?? null),
      bigints(letters, (d) => d.failed?.delivery.dueAt ?? null),
      texts(letters, (d) => d.failed?.delivery.lane ?? null),
      integers(letters, (d) => d.failed?.rerun ?? 0),
      integers(letters, (d) => d.failed?.attempts ?? 0),
      texts(letters, (d) => storeFailures(d.failed?.failures ?? [])),
      booleans(letters, (d) => d.failed?.notify ?? false),
      byteas(letters, (d) => d.position ?? null),
      texts(letters, (d) => (d.failed ? lineOf(d.failed.delivery) : null)),
    ],
  );
  const sources = new Set(written.map(({ source }) => source));
  return letters.filter(({ source }) => sources.has(source));
}

/** Takes over the catalog's letters for these conflicts. Each keeps its number, and can no longer be withdrawn. */
async function confirmForeseen(sql: Sql, letters: readonly DeadLetter[]): Promise<void> {
  const certain = letters.filter(({ reason, stage }) => reason === 'id-conflict' && stage !== FORESEEING_STAGE);
  if (certain.length === 0) return;
  await sql.run(
    `update {ns}.dead_letters d set stage = c.stage, value = c.value
     from unnest($1::text[], $2::text[], $3::bytea[]) c(source, stage, value)
     where d.source = any($1::text[]) and d.source = c.source and d.stage = '${FORESEEING_STAGE}'`,
    [texts(certain, (d) => d.source), texts(certain, (d) => d.stage), byteas(certain, (d) => d.record.value)],
  );
}

export interface DeadNotice {
  deadNo: number;
  kind: string;
  reason: DeadReason;
  error: string;
  attempts: number;
  rerun: number;
  failures: StoredFailure[];
  value: Buffer;
}

/** Dead letters whose `onDead` has yet to return, of the given kinds or of any. Each comes round again at `untilMs` unless it is cleared. */
export function leaseDeadNotices(
  sql: Sql,
  asked: { groupNo: number; kinds: readonly string[] | null; limit: number; untilMs: number },
): Promise<DeadNotice[]> {
  return sql.rows(
    `update {ns}.dead_letters set notify_ms = $4 where dead_no = any(array(
       select dead_no from {ns}.dead_letters
       where group_no = $1 and notify_ms <= {ns}.now_ms() and coalesce(kind = any($2), true)
       limit $3 for update skip locked))
     returning dead_no as "deadNo", kind, reason, error, attempts, rerun, failures, value`,
    [asked.groupNo, asked.kinds, asked.limit, asked.untilMs],
  );
}

export async function clearDeadNotice(sql: Sql, deadNo: number): Promise<void> {
  await sql.run('update {ns}.dead_letters set notify_ms = null where dead_no = $1', [deadNo]);
}
