/** `ripen lag`: prints the report of `ops/lag`, once or repeatedly, and sets the exit code by its verdict. */

import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { isRipenError } from '../../core/errors.js';
import { parseDuration } from '../../core/input/duration.js';
import type { LagReport } from '../../ops/lag/report.js';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { EXIT } from '../output/failure.js';
import { lagLines } from '../output/lag-lines.js';
import { note, print, printJson, write } from '../output/output.js';
import { dismissalLines } from './dismiss.js';

const WATCH_EVERY_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface Options {
  max?: string;
  watch?: boolean;
  clearAlarms?: boolean;
}

export function register(program: Command): void {
  program
    .command('lag')
    .description('say whether anything is late, where, and what to do')
    .option('--max <duration>', 'exit with 3 if anything is more overdue than this, or otherwise unhealthy')
    .option('--watch', 'report every 2s until interrupted')
    .addOption(new Option('--clear-alarms', 'first do as `ripen dismiss alarms --execute` does').hideHelp())
    .addHelpText('after', examples('ripen lag', 'ripen lag --watch', 'ripen lag --max 30s --json'))
    .action(
      action<Options>(async ({ connections, options, json, stopSignal }) => {
        const maxMs = options.max === undefined ? undefined : parseDuration(options.max, '--max');
        const { readLag } = await import('../../ops/lag/lag.js');
        const rt = await connections.runtime();
        if (options.clearAlarms) {
          const { dismiss } = await import('../../ops/dismiss.js');
          for (const line of dismissalLines(await dismiss(rt, { what: 'alarms' }, true))) note(line);
        }
        const report = async () => {
          const lag = await readLag(rt, { maxMs });
          if (options.watch && !json) await write(process.stdout.isTTY ? CLEAR_SCREEN : '\n');
          await (json ? printJson(lag) : print(...lagLines(lag)));
          return lag;
        };
        const last = options.watch ? await watch(report, stopSignal()) : await report();
        return maxMs !== undefined && last?.verdict.status !== 'ok' ? EXIT.unhealthy : EXIT.fine;
      }),
    );
}

/** Goes on through an outage, which is when it is wanted most. Returns the last report, unless that failed. */
async function watch(report: () => Promise<LagReport>, signal: AbortSignal): Promise<LagReport | undefined> {
  let last: LagReport | undefined;
  while (!signal.aborted) {
    last = await report().catch((error) => {
      if (!isRipenError(error)) throw error;
      note(`ripen: ${error.message}`);
      return undefined;
    });
    await sleep(WATCH_EVERY_MS, undefined, { signal }).catch(() => {});
  }
  return last;
}
