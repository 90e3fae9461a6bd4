import type { Command } from 'commander';
import { action, type Invocation } from '../action.js';
import { examples } from '../flags/values.js';
import { note, print, printJson, printLines, toJson } from '../output/output.js';
import { printTable } from '../output/table.js';

export function register(program: Command): void {
  const token = program
    .command('token')
    .summary("create, list or revoke a namespace's tokens")
    .description('Tokens for the HTTP API and the dashboard of one namespace. The audit trail gives their names.')
    .addHelpText('after', examples('ripen token create ada --namespace billing --read-only'));
  token
    .command('create')
    .description('make a token, and print it this once')
    .argument('<name>', 'who or what will use it')
    .option('--read-only', 'let it change nothing')
    .addHelpText('after', examples('ripen token create grafana --read-only'))
    .action(action(create));
  token
    .command('list')
    .description('list the tokens, by name')
    .addHelpText('after', examples('ripen token list --namespace billing'))
    .action(action(list));
  token
    .command('revoke')
    .description('end a token, on running servers too')
    .argument('<name>')
    .addHelpText('after', examples('ripen token revoke ada'))
    .action(action(revoke));
}

async function create({ connections, args: [name = ''], options, json }: Invocation<{ readOnly?: true }>) {
  const { createToken } = await import('../../ops/tokens.js');
  const readOnly = options.readOnly === true;
  const token = await createToken(await connections.runtime(), name, readOnly);
  if (json) return printJson({ namespace: connections.names.namespace, name, readOnly, token });
  await print(token);
  note('Keep it now. Ripen stores only its hash.');
}

async function list({ connections, json }: Invocation<object>): Promise<void> {
  const { readTokens } = await import('../../store/admin/tokens.js');
  const rows = await readTokens((await connections.runtime()).db);
  const tokens = rows.map(({ name, readOnly, createdMs }) => ({ name, readOnly, createdAt: new Date(createdMs) }));
  if (json) return printLines(tokens.map(toJson));
  if (tokens.length === 0) return note('There are no tokens.');
  return printTable(
    ['NAME', 'MAY', 'CREATED'],
    tokens.map(({ name, readOnly, createdAt }) => [name, readOnly ? 'read' : 'read and write', createdAt]),
  );
}

async function revoke({ connections, args: [name = ''], json }: Invocation<object>): Promise<void> {
  const { revokeToken } = await import('../../ops/tokens.js');
  await revokeToken(await connections.runtime(), name);
  return json
    ? printJson({ name, revoked: true })
    : print(`Revoked ${name}. Running servers refuse it within seconds.`);
}
