/** Puts in the audit trail what the commands that change things were asked to do. */
import { hostname, userInfo } from 'node:os';
import type { Command } from 'commander';
import type { Connections } from '../app/connections.js';
import { type Subject, subjectOf, wasRefused } from '../core/audit.js';
import { messageOf } from '../core/errors.js';
import { note } from './output/output.js';

/** Commands that only look, run a process, or do a program's own work. Any other is recorded, so a new one need not be listed. */
const UNRECORDED = new Set([
  ...['audit', 'doctor', 'lag', 'list', 'show', 'tail'],
  ...['dead list', 'groups list', 'replay list', 'token list', 'watchers list'],
  ...['consume', 'delay-line', 'drill', 'relay', 'serve', 'setup'],
  ...['import', 'schedule'],
]);

/** The trail's name for a command's argument, where it has another. */
const ARGUMENTS: Record<string, string> = { ids: 'id', number: 'replayNo', numbers: 'deadNos' };

/** Runs the command. A cancel needs only Kafka, so one that cannot be recorded is done all the same, and says so. */
export async function audited<T>(command: Command, connections: Connections, run: () => Promise<T>): Promise<T> {
  const action = command.parent?.parent ? `${command.parent.name()} ${command.name()}` : command.name();
  if (UNRECORDED.has(action) || isPreview(command) || !connections.settings.databaseUrl) return run();
  const startedAt = performance.now();
  const record = async (confirmed: boolean) => {
    const { addToAudit } = await import('../store/admin/audit.js');
    const common = { who: caller(), via: 'cli', action, confirmed, agoMs: performance.now() - startedAt } as const;
    const actions = subjectsOf(command).map((subject) => ({ ...common, subject }));
    await addToAudit((await connections.uncheckedRuntime()).db, actions);
  };
  const result = await run().catch(async (error) => {
    // The error that follows says what is wrong, and is mostly this one's cause too.
    if (!wasRefused(error)) await record(false).catch(() => {});
    throw error;
  });
  await record(true).catch((error) => note(`ripen: this is done, but is not in the audit trail: ${messageOf(error)}`));
  return result;
}

/** Of the cancels, only one by kind waits for `--execute`. */
function isPreview(command: Command): boolean {
  const { execute, kind } = command.opts();
  const waits =
    command.name() === 'cancel' ? kind !== undefined : command.options.some(({ long }) => long === '--execute');
  return waits && !execute;
}

/** One for each id and each tag, so that the story of any of them finds it. */
function subjectsOf(command: Command): Subject[] {
  const fields: Record<string, unknown> = { ...command.opts() };
  const argument = command.registeredArguments[0]?.name();
  if (argument && command.args.length > 0) fields[ARGUMENTS[argument] ?? argument] = command.args;
  const { id, tag, ...others } = fields;
  const named = Object.entries({ id, tag }).flatMap(([name, values]) =>
    [values ?? []].flat().map((one) => ({ [name]: one })),
  );
  return (named.length > 0 ? named : [{}]).map((one) => subjectOf(others, one));
}

function caller(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under an id that has no name.
    return `${process.getuid?.()}@${hostname()}`;
  }
}
