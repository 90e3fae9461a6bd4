/** What `import` says when it has finished: how it read the file, and what it made of it. */

import { describeRule, parseRule } from '../../core/calendar/rule.js';
import { printable } from '../../core/input/bad-input.js';
import { formatExactDuration } from '../../core/input/duration.js';
import type { ImportOptions, ImportResult, Sample } from '../../files/import/index.js';
import { counted, tableLines } from './table.js';

type Flags = Pick<ImportOptions, 'dryRun' | 'timeZone' | 'skipInvalid'>;

const FORMATS = { csv: 'CSV', 'json-lines': 'JSON lines', 'json-array': 'a JSON array' };

/** These go to stderr, with or without `--json`. */
export function importRemarks({ ignoredColumns }: ImportResult): string[] {
  return ignoredColumns.length > 0
    ? [`Left out, as no field and no part of a payload: ${ignoredColumns.join(', ')}.`]
    : [];
}

export function importSummary(result: ImportResult, { dryRun, skipInvalid, timeZone }: Flags): string[] {
  const { reminders, series, overdue, skipped, rejected, earliestDueAt: first, latestDueAt: last, samples } = result;
  const range = first && last ? `, due from ${first.toISOString()} to ${last.toISOString()}` : '';
  const columns = result.columns.map(({ name, use }) => (name === use ? name : `${name} (${use})`));
  const kinds = result.kinds.map(({ kind, reminders }) => `${kind} (${reminders.toLocaleString('en-US')})`);
  const unlisted = result.kinds.reduce((rest, each) => rest - each.reminders, reminders);
  const zone = timeZone === undefined ? '' : ` Times that name no zone are in ${timeZone}.`;
  return [
    `${dryRun ? 'Would schedule' : 'Scheduled'} ${counted(reminders, 'reminder')}${range}.`,
    series > 0 && `Series among them: ${series}.`,
    overdue > 0 && `Already due, so delivered at once: ${overdue}.`,
    skipped > 0 && `Passed over, by --overdue skip or keepFirst: ${skipped}.`,
    rejected > 0 && `Wrote ${counted(rejected, 'invalid row')} to ${skipInvalid}.`,
    `Read as ${FORMATS[result.format]} in ${result.encoding}.${zone}`,
    columns.length > 0 && `Columns: ${columns.join(', ')}.`,
    kinds.length > 0 &&
      `Kinds: ${kinds.join(', ')}${unlisted > 0 ? `, and ${counted(unlisted, 'reminder')} of others` : ''}.`,
    ...(samples.length > 0 ? ['', ...tableLines(['LINE', 'ID', 'KIND', 'DUE', 'PAYLOAD'], samples.map(cellsOf))] : []),
  ].filter((line) => line !== false);
}

function cellsOf({ line, id, kind, dueAt, delayMs, repeat, payload }: Sample) {
  const due = repeat
    ? describeRule(parseRule(JSON.stringify(repeat)))
    : (dueAt ?? `in ${formatExactDuration(delayMs ?? 0)}`);
  return [line, id, kind, due, payload && printable(payload, 120)];
}
