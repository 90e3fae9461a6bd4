/** `ripen lag`: prints the report of `ops/lag`, once or repeatedly, and sets the exit code by its verdict. */

import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import type { Connections } from '../../app/connections.js';
import { isRipenError } from '../../core/errors.js';
import { parseDuration } from '../../core/input/duration.js';
import type { LagReport } from '../../ops/lag/report.js';
import { cannotBeRead, type Unread, worstFirst } from '../../ops/lag/several.js';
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
    .addHelpText(
      'after',
      examples('ripen lag', 'ripen lag --watch', 'ripen lag --namespaces billing,orders', 'ripen lag --max 30s --json'),
    )
    .action(
      action<Options>(async ({ connections, options, json, stopSignal }) => {
        const maxMs = options.max === undefined ? undefined : parseDuration(options.max, '--max');
        const { namespaces } = connections;
        if (options.clearAlarms) {
          const { dismiss } = await import('../../ops/dismiss.js');
          for (const line of dismissalLines(await dismiss(await connections.runtime(), { what: 'alarms' }, true)))
            note(line);
        }
        const report = async () => {
          const all = await Promise.all(namespaces.map((each) => read(each, maxMs, namespaces.length > 1)));
          if (options.watch && !json) await write(process.stdout.isTTY ? CLEAR_SCREEN : '\n');
          for (const [index, lag] of all.sort((a, b) => worstFirst(a.verdict, b.verdict)).entries()) {
            await (json ? printJson(lag) : print(...(index > 0 ? [''] : []), ...lagLines(lag)));
          }
          return all.every(({ verdict }) => verdict.status === 'ok');
        };
        // A mistake in the settings ends even a watch.
        if (namespaces.length === 1) await namespaces[0]?.runtime();
        const isWell = options.watch ? await watch(report, stopSignal()) : await report();
        return maxMs !== undefined && !isWell ? EXIT.unhealthy : EXIT.fine;
      }),
    );
}

/** One of several that cannot be read is critical, and hides none of the others. */
async function read(
  connections: Connections,
  maxMs: number | undefined,
  isOneOfSeveral: boolean,
): Promise<LagReport | Unread> {
  const { readLag } = await import('../../ops/lag/lag.js');
  try {
    return await readLag(await connections.runtime(), { maxMs });
  } catch (error) {
    if (!isOneOfSeveral) throw error;
    return { namespace: connections.names.namespace, verdict: cannotBeRead(error) };
  }
}

/** Goes on through an outage, which is when it is wanted most. Says whether the last report was of health. */
async function watch(report: () => Promise<boolean>, signal: AbortSignal): Promise<boolean> {
  let isWell = false;
  while (!signal.aborted) {
    isWell = await report().catch((error) => {
      if (!isRipenError(error)) throw error;
      note(`ripen: ${error.message}`);
      return false;
    });
    await sleep(WATCH_EVERY_MS, undefined, { signal }).catch(() => {});
  }
  return isWell;
}
