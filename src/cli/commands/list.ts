/** `ripen list`: prints reminders a page at a time, or exports them all. */

import type { Command } from 'commander';
import { invalidInput, isRipenError } from '../../core/errors.js';
import type { ListItem } from '../../core/history/listing.js';
import { checkChoice, printable } from '../../core/input/bad-input.js';
import type { ListQuery } from '../../ops/lookup/list.js';
import { MAX_PAGE_ITEMS, PAGE_ITEMS } from '../../ops/lookup/paging.js';
import { action, type Invocation } from '../action.js';
import { commaList, examples, wholeNumber } from '../flags/values.js';
import { note, printLines, write } from '../output/output.js';
import { tableLines } from '../output/table.js';

interface Flags extends ListQuery {
  format?: string;
  all?: boolean;
}

const HEADINGS = ['DUE', 'STATE', 'KIND', 'ID', 'TAGS'];
const STREAMED_AT_ONCE = MAX_PAGE_ITEMS / 2;

export function register(program: Command): void {
  program
    .command('list')
    .summary('list or export reminders')
    .description('List what is waiting: single reminders by due time, and then series by id.')
    .option('--kind <kind>', 'only this kind')
    .option('--tag <tag>', 'only those with this tag')
    .option(
      '--state <states>',
      'waiting (the default), due, pending, delivered, skipped, expired, dead, cancelled, undecided, ended or any',
      commaList,
    )
    .option('--due-from <time>', 'due at or after this time')
    .option('--due-to <time>', 'due at or before this time')
    .option('--limit <n>', `at most this many (default: ${PAGE_ITEMS})`, wholeNumber('--limit'))
    .option('--after <cursor>', 'go on from where a page ended')
    .option('--all', 'every page')
    .option('--format <format>', 'export every page as csv or jsonl, which `ripen import` reads back')
    .addHelpText(
      'after',
      examples('ripen list --tag user:9 --state any', 'ripen list --kind digest --format csv > digests.csv'),
    )
    .action(action(list));
}

async function list({ connections, options, json }: Invocation<Flags>): Promise<void> {
  const { format: given, all, limit, kind, tag, state, dueFrom, dueTo } = options;
  const query = { kind, tag, state, dueFrom, dueTo };
  const format = given === undefined ? undefined : checkChoice(given, 'format', ['csv', 'jsonl']);
  if (json && format === 'csv') throw invalidInput('flags', '--json and --format csv are given together. Give one.');
  if (all && limit !== undefined) throw invalidInput('flags', '--all and --limit are given together. Give one.');
  const { listReminders, untilListable } = await import('../../ops/lookup/list.js');
  const { catalogLag } = await import('../../ops/lookup/catalog-lag.js');
  const { catalogWarning } = await import('../../core/history/story.js');
  const { toExported } = await import('../../core/history/listing.js');
  const rt = await connections.runtime();
  if (format) {
    // An export is also the way out of a Kafka that is gone. The warning below says that it may be incomplete.
    await untilListable(rt).catch((error) => {
      if (!isRipenError(error, 'kafka-unavailable')) throw error;
    });
  }
  const lag = catalogLag(rt);
  const output = await outputFor(format ?? (json ? 'jsonl' : 'table'));

  const wanted = limit ?? (all || format ? Infinity : PAGE_ITEMS);
  let count = 0;
  let { after } = options;
  let held: ListItem[] = [];
  do {
    const page = await listReminders(rt, { ...query, after, limit: Math.min(wanted - count, STREAMED_AT_ONCE) });
    after = page.next ?? undefined;
    count += page.items.length;
    // Short pages are joined, so that a table's columns line up.
    held.push(...page.items);
    if (held.length < STREAMED_AT_ONCE && after !== undefined && count < wanted) continue;
    await output(format ? held.map(toExported) : held);
    held = [];
  } while (after !== undefined && count < wanted);

  if (count === 0) note(query.state ? 'Nothing matches.' : 'Nothing that matches is waiting. Try --state any.');
  if (after !== undefined) note(`For the next page, add --after ${after}`);
  const warning = catalogWarning(await lag);
  if (warning) note(warning);
}

async function outputFor(format: 'table' | 'csv' | 'jsonl'): Promise<(items: ListItem[]) => Promise<void>> {
  const { csvHeader, toCsvLine, toJsonLine } = await import('../../files/export.js');
  let isFirst = true;
  return async (items) => {
    const headed = isFirst;
    isFirst = false;
    if (format === 'table') {
      return printLines(items.length > 0 ? tableLines(headed ? HEADINGS : [], items.map(tableRow)) : []);
    }
    const lines = items.map(format === 'csv' ? toCsvLine : toJsonLine);
    if (headed && format === 'csv') lines.unshift(csvHeader());
    // A file must keep every byte, and only a terminal acts on control characters.
    return process.stdout.isTTY ? printLines(lines) : write(lines.map((line) => `${line}\n`).join(''));
  };
}

function tableRow({ dueAt, state, kind, id, tags, repeat }: ListItem) {
  return [dueAt, repeat ? `${state} (series)` : state, kind, id, printable(tags.join(','), 80)];
}
