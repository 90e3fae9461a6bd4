/** `ripen setup`: creates or migrates an installation, or prints scripts that would. */

import type { Command } from 'commander';
import type { ServiceSetupOptions, ServiceSetupReport } from '../../app/service-setup.js';
import type { SetupOptions, SetupReport } from '../../app/setup.js';
import { invalidInput, messageOf } from '../../core/errors.js';
import { formatDuration } from '../../core/input/duration.js';
import { action, type Invocation } from '../action.js';
import { commaList, examples, wholeNumber } from '../flags/values.js';
import { EXIT } from '../output/failure.js';
import { note, print, printJson, write } from '../output/output.js';
import { counted } from '../output/table.js';

type Flags = SetupOptions & ServiceSetupOptions & { print?: string; role?: string };

export function register(program: Command): void {
  program
    .command('setup')
    .summary('create or migrate topics, tables and schemas')
    .description(
      'Create or migrate topics, tables and schemas. Safe to repeat, and to run from several places at once. ' +
        "With --service-database-url it prepares that service's own database instead.",
    )
    .option('--small', 'make a new namespace with 12 partitions in all, in place of 121')
    .option('--partitions <n>', 'per topic; default 6, or what there is', wholeNumber('--partitions'))
    .option('--replication-factor <n>', 'default 3, or 1 on a single broker', wholeNumber('--replication-factor'))
    .option('--tiers <list>', 'the ladder, from 5s up, such as 5s,1m,15m,1h,1d', commaList)
    .option('--horizon <duration>', 'reminders further off wait in Postgres; default 7d')
    .option('--accept <list>', 'topic settings that the brokers keep weaker than the promises need', commaList)
    .option('--rebind', 'bind the topics to this database, though another has served them')
    .option(
      '--print <what>',
      'create nothing, and print a script for an administrator: topics, acls, sql, service-role or team',
    )
    .option(
      '--role <name>',
      'with --print sql, service-role or team: the Postgres role to grant to; default NAMESPACE_app',
    )
    .option('--service-name <name>', "what lag calls the service; default its database's name")
    .addHelpText(
      'after',
      examples('ripen setup --partitions 12 --history 90d', 'ripen setup --print sql --role orders'),
    )
    .action(action(setUp));
}

async function setUp(invocation: Invocation<Flags>): Promise<unknown> {
  const { connections, options, json } = invocation;
  if (options.role !== undefined && !['sql', 'service-role', 'team'].includes(options.print ?? '')) {
    throw invalidInput('--role', '--role goes only with --print sql, service-role or team.');
  }
  const { namespaces, settings } = connections;
  const isForService = settings.serviceDatabase !== undefined || options.serviceName !== undefined;
  if (namespaces.length > 1 && (options.print !== undefined || isForService || options.rebind)) {
    throw invalidInput(
      'flags',
      "--print, --rebind and a service's database are for one namespace. Name it with --namespace.",
    );
  }
  if (options.print !== undefined) return printScript(invocation, options.print);
  if (isForService) {
    const report = await (await import('../../app/service-setup.js')).runServiceSetup(connections, options);
    const { namespace } = settings;
    return json ? printJson({ namespace, ...report }) : print(...describeService(namespace, report));
  }
  const { runSetup } = await import('../../app/setup.js');
  let code: number = EXIT.fine;
  for (const each of namespaces) {
    const { namespace } = each.names;
    const report = await runSetup(each, options).catch((error) => {
      if (namespaces.length === 1) throw error;
      // One team's trouble must not keep the others from being set up.
      note(`ripen: namespace ${namespace} is not set up: ${messageOf(error)}`);
      code = EXIT.failed;
    });
    if (report) await (json ? printJson({ namespace, ...report }) : print(...describe(namespace, report)));
  }
  return code;
}

async function printScript({ connections, options, json, env }: Invocation<Flags>, what: string): Promise<void> {
  const stray = options.rebind ? '--rebind' : options.serviceName && '--service-name';
  if (stray) throw invalidInput(stray, `${stray} does not go with --print, which changes nothing.`);
  const { setupScript } = await import('../../app/setup-script.js');
  // The database of a running `ripen dev` must not shorten a script that is meant for another.
  const onlyMissing = Object.entries(env).some(
    ([name, url]) => name.endsWith('DATABASE_URL') && url && url === connections.settings.databaseUrl,
  );
  const script = await setupScript(connections, what, { ...options, onlyMissing });
  return json ? printJson({ script }) : write(`${script}\n`);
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
