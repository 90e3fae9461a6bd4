/** `ripen import`: the flags and the progress bar. `files/import` reads the file. */

import type { Command } from 'commander';
import { isRipenError, messageOf, RipenError } from '../../core/errors.js';
import type { ImportOptions } from '../../files/import/index.js';
import { action, type Invocation } from '../action.js';
import { examples, repeated } from '../flags/values.js';
import { note, print, printJson } from '../output/output.js';
import { ProgressBar } from '../output/progress.js';

type Flags = Omit<ImportOptions, 'source' | 'onProgress' | 'signal' | 'nowMs' | 'send'>;

const AGAIN = 'Some reminders may be scheduled. Run the same command again: that duplicates nothing.';

export function register(program: Command): void {
  program
    .command('import')
    .summary('schedule the reminders in a CSV or JSON file')
    .description('Schedule a CSV or JSON file, gzipped or not. It is checked first, and is safe to import again.')
    .argument('<file>', 'or - for stdin')
    .option('--dry-run', 'check, sum up and show sample rows, but send nothing')
    .option('--time-zone <zone>', 'the IANA zone of times with no offset')
    .option('--date-order <order>', 'how to read 03/04/2027: dmy, mdy or ymd')
    .option('--kind <kind>', 'the kind of rows that name none')
    .option(
      '--column <name=use>',
      'read a column as a field such as dueAt, as data, or ignore it; repeatable',
      repeated,
    )
    .option('--encoding <label>', 'the encoding of a file that is not UTF-8, such as windows-1252')
    .option('--escapes <style>', "backslash for a database's text dump, or none")
    .option('--overdue <policy>', 'for rows that are already due: deliver or skip')
    .option('--replace', 'a changed row replaces what is under its id')
    .option('--skip-invalid <file>', 'import the good rows, and write the others here')
    .addHelpText(
      'after',
      examples(
        'ripen import reminders.csv --time-zone Europe/Berlin --dry-run',
        "ripen import calendar.csv --column Subject=id --column 'Start Date=dueAt' --column 'Start Time=dueTime'",
      ),
    )
    .action(action(run));
}

async function run({ connections, options, args: [file = '-'], json, stopSignal }: Invocation<Flags>): Promise<void> {
  const { importFile } = await import('../../files/import/index.js');
  const { sendBatches } = await import('../../producers/producer.js');
  const { openClient } = await import('../../app/connect.js');
  // A wrong address is reported now, not after a long file has been checked.
  if (!options.dryRun) await connections.kafka.writer.partitionCount(connections.names.schedule);
  const bar = new ProgressBar();
  const signal = stopSignal();
  let sending = false;
  const result = await importFile({
    ...options,
    source: file === '-' ? process.stdin : file,
    nowMs: Date.now(),
    signal,
    onProgress: bar.update,
    send(batches) {
      sending = true;
      return sendBatches(batches, openClient(connections).send);
    },
  })
    .catch((error) => {
      if (signal.aborted) throw new RipenError('closed', `interrupted. ${sending ? AGAIN : 'Nothing was scheduled.'}`);
      if (!sending || !isRipenError(error) || error.code === 'invalid-input') throw error;
      throw new RipenError(error.code, `${messageOf(error)} ${AGAIN}`);
    })
    .finally(() => bar.clear());
  const { importRemarks, importSummary } = await import('../output/import-summary.js');
  importRemarks(result).forEach(note);
  await (json ? printJson({ dryRun: options.dryRun === true, ...result }) : print(...importSummary(result, options)));
}
