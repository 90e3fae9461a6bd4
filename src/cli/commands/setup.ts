/** `ripen setup`: creates or migrates an installation, or prints scripts that would. */

import type { Command } from 'commander';
import type { ServiceSetupOptions, ServiceSetupReport } from '../../app/service-setup.js';
import type { SetupOptions, SetupReport } from '../../app/setup.js';
import { invalidInput } from '../../core/errors.js';
import { formatDuration } from '../../core/input/duration.js';
import { action } from '../action.js';
import { commaList, examples, wholeNumber } from '../flags/values.js';
import { print, printJson, write } from '../output/output.js';
import { counted } from '../output/table.js';

export function register(program: Command): void {
  program
    .command('setup')
    .summary('create or migrate topics, tables and schemas')
    .description(
      'Create or migrate topics, tables and schemas. Safe to repeat, and to run from several places at once. ' +
        "With --service-database-url it prepares that service's own database instead.",
    )
    .option('--partitions <n>', 'per topic; default 6, or what there is', wholeNumber('--partitions'))
    .option('--replication-factor <n>', 'default 3, or 1 on a single broker', wholeNumber('--replication-factor'))
    .option('--tiers <list>', 'the ladder, from 5s up, such as 5s,1m,15m,1h,1d', commaList)
    .option('--horizon <duration>', 'reminders further off wait in Postgres; default 7d')
    .option('--accept <list>', 'topic settings that the brokers keep weaker than the promises need', commaList)
    .option('--rebind', 'bind the topics to this database, though another has served them')
    .option(
      '--print <what>',
      'create nothing, and print a script for an administrator: topics, acls, sql or service-role',
    )
    .option('--role <name>', 'with --print sql or service-role: the Postgres role to grant to; default NAMESPACE_app')
    .option('--service-name <name>', "what lag calls the service; default its database's name")
    .addHelpText(
      'after',
      examples('ripen setup --partitions 12 --history 90d', 'ripen setup --print sql --role orders'),
    )
    .action(
      action<SetupOptions & ServiceSetupOptions & { print?: string; role?: string }>(
        async ({ connections, options, json, env }) => {
          if (options.role !== undefined && options.print !== 'sql' && options.print !== 'service-role') {
            throw invalidInput('--role', '--role goes only with --print sql or service-role.');
          }
          if (options.print !== undefined) {
            const stray = options.rebind ? '--rebind' : options.serviceName && '--service-name';
            if (stray) throw invalidInput(stray, `${stray} does not go with --print, which changes nothing.`);
            const { setupScript } = await import('../../app/setup-script.js');
            // The database of a running `ripen dev` must not shorten a script that is meant for another.
            const onlyMissing = Boolean(env.DATABASE_URL);
            const script = await setupScript(connections, options.print, { ...options, onlyMissing });
            return json ? printJson({ script }) : write(`${script}\n`);
          }
          const { namespace, serviceDatabase } = connections.settings;
          if (serviceDatabase || options.serviceName !== undefined) {
            const report = await (await import('../../app/service-setup.js')).runServiceSetup(connections, options);
            return json ? printJson({ namespace, ...report }) : print(...describeService(namespace, report));
          }
          const { runSetup } = await import('../../app/setup.js');
          const report = await runSetup(connections, options);
          await (json ? printJson({ namespace, ...report }) : print(...describe(namespace, report)));
        },
      ),
    );
}

function describeService(namespace: string, { service, migrations, unlisted }: ServiceSetupReport): string[] {
  const alone = "Ripen's own topics and tables were left alone. For those, run `ripen setup` without a service's URL.";
  if (!service) return ["The service's database is Ripen's own, and needs nothing more.", alone];
  return [
    ...(migrations.length > 0 ? [`Applied ${counted(migrations.length, 'migration')}.`] : []),
    `The database of service ${service.name} is prepared for namespace ${namespace}.`,
    ...(unlisted ? [`\`ripen lag\` does not show it yet: ${unlisted}`] : []),
    alone,
  ];
}

function describe(namespace: string, report: SetupReport): string[] {
  const { createdTopics, changedTopics, migrations, ladder } = report;
  const changes = [
    createdTopics.length > 0 &&
      `Created ${counted(createdTopics.length, 'topic')}, with replication factor ${report.replicationFactor}.`,
    changedTopics.length > 0 && `Changed ${changedTopics.join(', ')}.`,
    report.boundTo !== undefined && `Bound the topics to ${report.boundTo}.`,
    migrations.length > 0 && `Applied ${counted(migrations.length, 'migration')}.`,
  ];
  const tiers = ladder.tiersMs.map(formatDuration).join(' ');
  const partitions = counted(report.partitions, 'partition');
  return [
    ...changes.filter((change) => change !== false),
    ...(report.warnings ?? []),
    `Namespace ${namespace} is set up: ${partitions}, tiers ${tiers}, horizon ${formatDuration(ladder.horizonMs)}, history ${formatDuration(report.historyMs)}.`,
  ];
}
