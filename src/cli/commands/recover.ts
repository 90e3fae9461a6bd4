/** `ripen recover`: the one command after a restore, a long failover or a new Kafka. */

import type { Command } from 'commander';
import type { RecoveryOptions } from '../../ops/recovery/finding.js';
import { action } from '../action.js';
import { examples } from '../flags/values.js';
import { note } from '../output/output.js';
import { executeOption, previewOrExecute } from '../output/preview.js';

const TELL_EVERY_MS = 2000;

export function register(program: Command): void {
  program
    .command('recover')
    .description('mend what a restored database or a new Kafka has lost')
    .option('--group <name>', "decide only about this group's effects")
    .option('--assume-done', 'after a long gap, take its outside effects as done instead of making them again')
    .addOption(executeOption())
    .addHelpText('after', examples('ripen recover', 'ripen recover --group mail --assume-done --execute'))
    .action(recover);
}

const recover = action<RecoveryOptions & { execute?: boolean }>(async (invocation) => {
  const { findTrouble } = await import('../../ops/recovery/recovery.js');
  const findings = await findTrouble(await invocation.connections.runtime(), invocation.options);
  const data = { findings: findings.map(({ title, plan }) => ({ title, plan })) };
  const lines = findings.flatMap(({ title, plan }) => [title, ...plan.map((step) => `  ${step}`)]);
  if (findings.length === 0) lines.push('There is nothing to recover.');
  await previewOrExecute(invocation, {
    preview: async () => ({ data, lines }),
    async execute() {
      const signal = invocation.stopSignal();
      let toldAt = performance.now();
      const progress = (done: number, total: number) => {
        if (performance.now() - toldAt < TELL_EVERY_MS) return;
        toldAt = performance.now();
        note(`${done.toLocaleString('en-US')} of ${total.toLocaleString('en-US')} done`);
      };
      const left: string[] = [];
      for (const finding of findings) {
        const said = signal.aborted ? undefined : await finding.execute(progress, signal);
        if (typeof said === 'string') left.push(said);
      }
      if (signal.aborted) left.push('Interrupted. Run the command again to go on.');
      return { data: { ...data, left }, lines: [...lines, ...left] };
    },
  });
});
