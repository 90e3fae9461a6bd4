import { resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { SYSTEMS } from '../report/labels.js';
import { HEADLINE, SCENARIOS, SETS } from '../scenarios/index.js';

export const someOf = (known) => (text) => {
  const names = text.split(',');
  if (names.every((name) => Object.hasOwn(known, name))) return names;
  throw new InvalidArgumentError(`Choose from ${Object.keys(known).join(', ')}.`);
};

export const number = (isValid, rule) => (text) => {
  if (Number(text) > 0 && isValid(Number(text))) return Number(text);
  throw new InvalidArgumentError(`It must be ${rule}.`);
};

export function readFlags() {
  const flags = new Command('npm run bench --')
    .description(`Runs Ripen and its peers in turns. By default: ${HEADLINE.join(', ')}.`)
    .option('--all', 'run every scenario')
    .option(
      '--only <names>',
      'run these scenarios; isolation stands for all of its cases',
      someOf({ ...SCENARIOS, ...SETS }),
    )
    .option('--list', 'name the scenarios, with the time of one run')
    .option('--systems <names>', 'run these systems', someOf(SYSTEMS), Object.keys(SYSTEMS))
    .option('--runs <n>', 'runs of each system', number(Number.isInteger, 'a whole number from 1'), 3)
    .option('--scale <factor>', 'multiply sizes, and save nothing', number(Number.isFinite, 'more than zero'), 1)
    .option('--profile <dir>', "write CPU profiles of Ripen's processes, and save nothing", (dir) => resolve(dir))
    .option(
      '--rate <n>',
      'for sustained: start the search at this many a second',
      number(Number.isInteger, 'a whole number from 1'),
    )
    .option(
      '--hold <seconds>',
      'for sustained: hold a rate this long, and save nothing',
      number(Number.isInteger, 'a whole number from 1'),
    )
    .option('--no-catalog', 'leave the catalog out of the ten-million runs, whose figures then say so')
    .option('--no-save', 'leave bench/results.json as it is')
    .parse()
    .opts();
  const chosen = flags.only?.flatMap((name) => SETS[name] ?? name);
  const names = chosen ?? (flags.all || flags.list ? Object.keys(SCENARIOS) : HEADLINE);
  return { ...flags, names, save: flags.save && flags.scale === 1 && !flags.profile && !flags.hold };
}
