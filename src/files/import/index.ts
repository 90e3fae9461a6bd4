// A file is read twice: to check every row, and then to send. Neither pass holds more than a few rows at a time.
// Each command's id comes from its row's content, so a second import of a row changes nothing: see core/flow/import-ids.ts.

import type { Readable } from 'node:stream';
import { checkTimeZone } from '../../core/calendar/time-zone.js';
import { isRipenError } from '../../core/errors.js';
import { checkChoice } from '../../core/input/bad-input.js';
import { checkText, MAX_KIND_BYTES } from '../../core/input/limits.js';
import type { Command } from '../../core/model.js';
import { Check, type Sample, type Tally } from './check.js';
import type { Column } from './columns.js';
import { identify, meaningOf, RowCommands, type RowOptions } from './commands.js';
import { RejectsFile } from './rejects.js';
import { type Format, Reading, type ReadOptions } from './rows.js';
import { Source } from './source.js';
import type { Encoding } from './text.js';

export type { Sample } from './check.js';
export type { DateOrder } from './dates.js';

export interface ImportProgress {
  phase: 'checking' | 'sending';
  /** Of the input as it is stored, so before any gunzip. */
  bytes: number;
  /** Null while a stream is being checked. */
  totalBytes: number | null;
  /** Checked, or handed to `send`, so far in this phase. */
  reminders: number;
}

export interface ImportOptions extends RowOptions, ReadOptions {
  /** A path, or a stream of bytes, which is destroyed afterwards. */
  source: string | Readable;
  /** Checks, and writes the rejects, but never calls `send`. */
  dryRun?: boolean | undefined;
  /** The path of a file for the bad rows. Without it, one bad row refuses the import. */
  skipInvalid?: string | undefined;
  /** Called for every 32 KiB or so. */
  onProgress?: ((progress: ImportProgress) => void) | undefined;
  signal?: AbortSignal | undefined;
  nowMs: number;
  /** Pulls batches at its own pace, and resolves once all are acknowledged. */
  send(commands: AsyncIterable<Command[]>): Promise<void>;
}

export interface ImportResult extends Tally {
  format: Format;
  encoding: Encoding;
  /** The columns, or JSON keys, in the order in which they were met. */
  columns: Column[];
  /** Columns or keys that were left out, because the rows have a payload of their own. Safe to print. */
  ignoredColumns: string[];
  /** The first 20 kinds. */
  kinds: { kind: string; reminders: number }[];
  /** Empty unless this is a dry run, so that payloads stay out of the logs of real imports. */
  samples: Sample[];
}

/** Schedules the reminders in a CSV or JSON file. Bad input throws `invalid-input`, naming the line and the way out. */
export async function importFile(options: ImportOptions): Promise<ImportResult> {
  const rowOptions = checkOptions(options);
  const reading = new Reading(options);
  options.signal?.throwIfAborted();
  const source = await Source.open(options.source, options.signal);
  try {
    const { result, key } = await checkAll(source, reading, rowOptions, options);
    await source.checkUnchanged();
    if (!options.dryRun && result.reminders > 0) {
      await options.send(commandsOf(source, key, rowOptions, options));
    }
    return result;
  } finally {
    await source.close();
  }
}

function checkOptions({ timeZone, dateOrder, kind, replace, overdue }: RowOptions): RowOptions {
  if (overdue !== undefined) checkChoice(overdue, '--overdue', ['deliver', 'skip']);
  if (dateOrder !== undefined) checkChoice(dateOrder, '--date-order', ['dmy', 'mdy', 'ymd']);
  if (kind !== undefined) checkText(kind, '--kind', MAX_KIND_BYTES);
  return {
    timeZone: timeZone === undefined ? undefined : checkTimeZone(timeZone, '--time-zone'),
    dateOrder,
    kind,
    replace,
    overdue,
  };
}

async function checkAll(
  source: Source,
  reading: Reading,
  rowOptions: RowOptions,
  options: ImportOptions,
): Promise<{ result: ImportResult; key: Buffer }> {
  const { skipInvalid, signal, onProgress, nowMs } = options;
  const rejects = skipInvalid === undefined ? null : await RejectsFile.create(skipInvalid, source.stats);
  try {
    const check = new Check(rowOptions, nowMs, rejects);
    for await (const rows of reading.rows(source.read())) {
      signal?.throwIfAborted();
      check.add(rows);
      await rejects?.flush();
      const { bytes, totalBytes } = source;
      onProgress?.({ phase: 'checking', bytes, totalBytes, reminders: check.tally.reminders });
    }
    if (check.tally.reminders > 0) reading.columns.refuseUnmet();
    const key = check.finish();
    const columns = reading.columns.all;
    const result = {
      ...check.tally,
      format: reading.format,
      encoding: reading.encoding,
      columns,
      ignoredColumns: columns.filter(({ use }) => use === 'left out').map(({ name }) => name),
      kinds: Array.from(check.kinds, ([kind, reminders]) => ({ kind, reminders })),
      samples: options.dryRun ? check.samples : [],
    };
    return { result, key };
  } finally {
    await rejects?.close();
  }
}

async function* commandsOf(
  source: Source,
  fileKey: Buffer,
  rowOptions: RowOptions,
  options: ImportOptions,
): AsyncGenerator<Command[]> {
  const { signal, onProgress, nowMs, skipInvalid } = options;
  const rowCommands = new RowCommands(rowOptions, nowMs);
  let reminders = 0;
  for await (const rows of new Reading(options).rows(source.readAgain())) {
    signal?.throwIfAborted();
    const commands: Command[] = [];
    for (const row of rows) {
      try {
        const meaning = meaningOf(row, rowOptions);
        const command = rowCommands.of(row, meaning);
        if (command) commands.push(identify(command, row, meaning, fileKey));
      } catch (error) {
        // The first pass met the same bytes, and has put this row in the rejects file.
        if (skipInvalid === undefined || !isRipenError(error, 'invalid-input')) throw error;
      }
    }
    if (commands.length > 0) yield commands;
    reminders += commands.length;
    onProgress?.({ phase: 'sending', bytes: source.bytes, totalBytes: source.totalBytes, reminders });
  }
}
