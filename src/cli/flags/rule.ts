/** The flags that state a series, for `schedule`, `replace` and `next`. */
import type { Command } from 'commander';
import { invalidInput } from '../../core/errors.js';
import type { Repeat } from '../../core/input/fields.js';
import { toFlag } from './settings.js';
import { wholeNumber } from './values.js';

export type RuleFlags = Omit<Repeat, 'on'> & { on?: string };

const DETAILS = ['interval', 'on', 'time', 'offset', 'startAt', 'until', 'count', 'missed'] as const;

export function addRuleFlags(command: Command): Command {
  return command
    .option('--time-zone <zone>', 'the IANA zone of a series, or of a time with no offset')
    .optionsGroup('A series:')
    .option('--every <period>', 'day, week, month, year, or a duration such as 5m')
    .option('--interval <n>', 'only every nth day, week, month or year', wholeNumber('--interval'))
    .option('--cron <expression>', "such as '0 9 * * 1-5'")
    .option('--on <day>', "the weekday, the day of the month, or MM-DD; clamped to the month's last")
    .option('--time <HH:MM>', 'the time of day')
    .option('--offset <duration>', 'moves each occurrence after clamping, such as 1d or -2d')
    .option('--start-at <time>', 'no occurrence before this')
    .option('--until <time>', 'no occurrence after this; a date includes its day')
    .option('--count <n>', 'end after this many', wholeNumber('--count'))
    .option(
      '--missed <policy>',
      'after an outage: skip, latest or all; default all, but latest for an endless series that is more than daily',
    );
}

/** Undefined if the flags state no series. */
export function repeatOf(flags: RuleFlags): Repeat | undefined {
  const { every, interval, cron, on, time, offset, startAt, until, count, missed, timeZone } = flags;
  if (every !== undefined && cron !== undefined) {
    throw invalidInput('flags', '--every and --cron are given together. Give only one of them.');
  }
  if (every === undefined && cron === undefined) {
    const stray = DETAILS.find((name) => flags[name] !== undefined);
    if (stray) throw invalidInput('flags', `${toFlag(stray)} describes a series. Add --every or --cron.`);
    return undefined;
  }
  const day = on !== undefined && /^\d+$/.test(on) ? Number(on) : (on as Repeat['on']);
  return { every, interval, cron, on: day, time, offset, startAt, until, count, missed, timeZone };
}
