/** Checks a whole file before any of it is sent, and sums it up. */

import { invalidInput, isRipenError } from '../../core/errors.js';
import { isExpired } from '../../core/flow/reminder.js';
import { DAY_MS } from '../../core/input/duration.js';
import type { Repeat } from '../../core/input/fields.js';
import { isBytesHeader } from '../../core/input/payload.js';
import type { Command } from '../../core/model.js';
import { meaningOf, RowCommands, type RowOptions } from './commands.js';
import { refuseDoubts } from './doubts.js';
import type { Row } from './fields.js';
import { FileKey } from './file-key.js';
import { badFile, inert } from './problems.js';
import type { RejectsFile } from './rejects.js';

const SHOWN_PROBLEMS = 5;
// A file that is wrong throughout is refused without reading it all.
const COUNTED_PROBLEMS = 1000;
const COUNTED_KINDS = 20;
const FIRST_SAMPLES = 3;
const BEYOND_ASCII = /[^\0-\x7f]/;

/** A row as it was understood. It has one of `dueAt`, `delayMs` and `repeat`. */
export interface Sample {
  line: number;
  id: string;
  kind: string;
  dueAt: Date | null;
  delayMs: number | null;
  repeat: Repeat | null;
  /** Its JSON, or its size if it is bytes. */
  payload: string | null;
}

export interface Tally {
  /** Rows that are good. */
  reminders: number;
  rejected: number;
  /** Rows that `--overdue skip` or `keepFirst` passed over. */
  skipped: number;
  /** Reminders whose `dueAt` has passed. They fire at once. */
  overdue: number;
  /** Reminders with a `repeat`. They have no part in the two times below. */
  series: number;
  /** Delays are counted from `nowMs` here. */
  earliestDueAt: Date | null;
  latestDueAt: Date | null;
}

/** The first pass: checks every row, and sums them up. */
export class Check {
  readonly tally: Tally = {
    reminders: 0,
    rejected: 0,
    skipped: 0,
    overdue: 0,
    series: 0,
    earliestDueAt: null,
    latestDueAt: null,
  };
  /** How many reminders each of the first few kinds has. */
  readonly kinds = new Map<string, number>();
  /** The first few good rows, and the first with letters that a wrong encoding would spoil. */
  readonly samples: Sample[] = [];
  private sampledLetters = false;
  private readonly key = new FileKey();
  private readonly commands: RowCommands;
  private readonly problems: string[] = [];

  constructor(
    private readonly options: RowOptions,
    private readonly nowMs: number,
    private readonly rejects: RejectsFile | null,
  ) {
    this.commands = new RowCommands(options, nowMs);
  }

  add(rows: readonly Row[]): void {
    for (const row of rows) {
      refuseDoubts(row);
      const command = this.commandOf(row);
      if (!command) continue;
      this.refuseLongPast(row, command);
      this.count(command);
      this.sample(row, command);
    }
  }

  /** Returns the file's key, or throws if a row is bad and may not be skipped. */
  finish(): Buffer {
    if (!this.rejects && this.tally.rejected > 0) throw this.refusal('');
    return this.key.digest();
  }

  private commandOf(row: Row): Command | null {
    try {
      const meaning = meaningOf(row, this.options);
      // Before the checks that read the clock, so that the key is the same on any day.
      this.key.add(row, meaning);
      const command = this.commands.of(row, meaning);
      if (!command) this.tally.skipped++;
      return command;
    } catch (error) {
      if (!isRipenError(error, 'invalid-input')) throw error;
      this.reject(row, inert(error.message));
      return null;
    }
  }

  /** Such a row is more often history, or a slip in the year, than work that is still wanted. One that has expired is harmless. */
  private refuseLongPast({ line }: Row, { dueAt, expiresAfterMs }: Command): void {
    if (this.options.overdue || dueAt === null || dueAt > this.nowMs - DAY_MS) return;
    if (isExpired({ dueAt, expiresAfterMs }, this.nowMs)) return;
    const wayOut = 'Give --overdue deliver to deliver such rows at once, or --overdue skip to leave them out.';
    throw badFile(`line ${line}: dueAt ${new Date(dueAt).toISOString()} is over a day past. ${wayOut}`);
  }

  private count({ kind, dueAt, delayMs }: Command): void {
    const { tally, kinds } = this;
    tally.reminders++;
    if (kinds.has(kind) || kinds.size < COUNTED_KINDS) kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
    const dueMs = delayMs === null ? dueAt : this.nowMs + delayMs;
    if (dueMs === null) {
      tally.series++;
      return;
    }
    if (dueMs < this.nowMs) tally.overdue++;
    if (!tally.earliestDueAt || dueMs < tally.earliestDueAt.getTime()) tally.earliestDueAt = new Date(dueMs);
    if (!tally.latestDueAt || dueMs > tally.latestDueAt.getTime()) tally.latestDueAt = new Date(dueMs);
  }

  private sample({ line, text }: Row, { id, kind, dueAt, delayMs, repeat, payload, headers }: Command): void {
    const hasFirstLetters = !this.sampledLetters && BEYOND_ASCII.test(text);
    if (this.samples.length >= FIRST_SAMPLES && !hasFirstLetters) return;
    this.sampledLetters ||= hasFirstLetters;
    this.samples.push({
      line,
      id,
      kind,
      dueAt: dueAt === null ? null : new Date(dueAt),
      delayMs,
      repeat: repeat === null ? null : JSON.parse(repeat),
      payload: payload && (headers.some(isBytesHeader) ? `(${payload.length} bytes)` : payload.toString()),
    });
  }

  private reject(row: Row, reason: string): void {
    this.tally.rejected++;
    if (this.rejects) this.rejects.add(row, reason);
    else if (this.problems.length < SHOWN_PROBLEMS) this.problems.push(`  line ${row.line}: ${reason}`);
    else if (this.tally.rejected === COUNTED_PROBLEMS)
      throw this.refusal(` up to line ${row.line}, where checking stopped`);
  }

  private refusal(extent: string): Error {
    const { rejected } = this.tally;
    const more = rejected - this.problems.length;
    const lines = [
      `${rejected === 1 ? '1 row is' : `${rejected} rows are`} invalid${extent}, so nothing was scheduled:`,
      ...this.problems,
      ...(more > 0 ? [`  and ${more} more`] : []),
      'Correct the file, or give --skip-invalid FILE to import the good rows and write the others to FILE.',
    ];
    return invalidInput('file', lines.join('\n'));
  }
}
