/** `ripen replay`: previews or starts a replay and shows its progress, and lists or cancels replays. */

import type { Command } from 'commander';
import { invalidInput } from '../../core/errors.js';
import type { ReplayPlan, ReplayStatus } from '../../ops/replay.js';
import type { Runtime } from '../../runtime/context.js';
import { action } from '../action.js';
import { examples, wholeNumber } from '../flags/values.js';
import { note, print, printJson } from '../output/output.js';
import { executeOption, previewOrExecute } from '../output/preview.js';
import { counted, printTable } from '../output/table.js';

interface Options {
  group?: string;
  from?: string;
  to?: string;
  kind?: string;
  rerun?: boolean;
  detach?: boolean;
  execute?: boolean;
}

const POLL_MS = 250;
const PROGRESS_EVERY_MS = 2000;

const load = () => import('../../ops/replay.js');
const progressOf = ({ read, records }: ReplayStatus) =>
  `${read.toLocaleString('en-US')} of ${counted(records, 'record')}`;

export function register(program: Command): void {
  const replay = program
    .command('replay')
    .description("read released reminders again, to fill gaps in a group's ledger or rerun its effects")
    .option('--group <name>', 'the group (required)')
    .option('--from <time>', 'released at or after this time, or oldest (required)')
    .option('--to <time>', 'released at or before this time; default now')
    .option('--kind <kind>', 'only this kind')
    .option('--rerun', 'run effects again for reminders that the group has had')
    .option('--detach', 'start it, and do not wait for it')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen replay --group mail --from 2027-03-15T09:00:00Z --kind digest --execute'))
    .action(start);
  replay
    .command('list')
    .description('list replays and their progress')
    .addHelpText('after', examples('ripen replay list'))
    .action(list);
  replay
    .command('cancel')
    .description('stop a replay')
    .argument('<number>', 'from `ripen replay list`')
    .addHelpText('after', examples('ripen replay cancel 3'))
    .action(cancel);
}

const start = action<Options>(async (invocation) => {
  const { group, from, to, kind, rerun, detach } = invocation.options;
  if (group === undefined) throw invalidInput('group', 'group is required. See `ripen groups`.');
  if (from === undefined) throw invalidInput('from', 'from is required. Give a time, or oldest.');
  const { getReplay, planReplay, startReplay } = await load();
  const rt = await invocation.connections.runtime();
  const plan = await planReplay(rt, { group, from, to, kind, rerun });
  const { groupNo, ranges, expectsWhole, ...data } = plan;
  for (const warning of plan.warnings) note(warning);
  await previewOrExecute(invocation, {
    preview: async () => ({ data, lines: [`Would ${describe(plan)}`] }),
    async execute() {
      const { replayNo, warnings } = await startReplay(rt, plan);
      for (const warning of warnings) note(warning);
      note(`Replay ${replayNo} will ${describe(plan)}`);
      if (!detach && plan.canRun) await follow(rt, replayNo, invocation.stopSignal());
      const status = await getReplay(rt, replayNo);
      const line =
        status.read === status.records
          ? `Replay ${replayNo} has read all ${counted(status.records, 'record')}${status.waiting > 0 ? `, and ${counted(status.waiting, 'reminder')} still to run` : ''}.`
          : `Replay ${replayNo} has read ${progressOf(status)}, and goes on in the group. See \`ripen replay list\`.`;
      return { data: { ...data, ...status, warnings: [...plan.warnings, ...warnings] }, lines: [line] };
    },
  });
});

function describe({ group, kind, rerun, records }: ReplayPlan): string {
  const which = kind === null ? 'those' : `those of kind ${JSON.stringify(kind)}`;
  const effect = rerun ? `run the effects of ${which} again` : `deliver ${which} that its ledger lacks`;
  return `read ${counted(records, 'record')} for group "${group}", and ${effect}.`;
}

async function follow(rt: Runtime, replayNo: number, signal: AbortSignal): Promise<void> {
  const { getReplay } = await load();
  for (let notedAt = rt.clock.now(); !signal.aborted; await rt.clock.sleep(POLL_MS, signal)) {
    const status = await getReplay(rt, replayNo);
    if (status.read === status.records) return;
    if (rt.clock.now() - notedAt < PROGRESS_EVERY_MS) continue;
    notedAt = rt.clock.now();
    note(`Read ${progressOf(status)}.`);
  }
}

const list = action(async ({ connections, json }) => {
  const replays = await (await load()).listReplays(await connections.runtime());
  if (json) for (const replay of replays) await printJson(replay);
  else if (replays.length === 0) note('There are no replays.');
  else {
    await printTable(
      ['REPLAY', 'GROUP', 'KIND', 'MODE', 'FROM', 'TO', 'READ', 'RECORDS', 'WAITING', 'STATE'],
      replays.map(({ replayNo, group, kind, rerun, fromMs, toMs, read, records, waiting }) => [
        ...[
          replayNo,
          group,
          kind,
          rerun ? 'rerun' : 'gaps',
          fromMs === 0 ? 'oldest' : new Date(fromMs),
          new Date(toMs),
        ],
        ...[read, records, waiting, read === records && waiting === 0 ? 'finished' : 'unfinished'],
      ]),
    );
  }
});

const cancel = action(async ({ args: [number = ''], connections, json }) => {
  const replayNo = wholeNumber('the replay')(number);
  const status = await (await load()).cancelReplay(await connections.runtime(), replayNo);
  await (json ? printJson(status) : print(`Cancelled replay ${replayNo}, which had read ${progressOf(status)}.`));
});
