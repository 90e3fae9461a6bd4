/** Files of JSON lines. A line is written before the call returns, so `kill -9` loses none. */
import { randomUUID } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export function openJournal(dir, name) {
  const file = join(dir, `${name}.${randomUUID().slice(0, 8)}.jsonl`);
  return (entry) => appendFileSync(file, `${JSON.stringify(entry)}\n`);
}

/** What every process wrote under the name. A last line that a kill cut short is left out. */
export function readJournals(dir, name) {
  return readdirSync(dir)
    .filter((file) => file.startsWith(`${name}.`) && file.endsWith('.jsonl'))
    .flatMap((file) => readFileSync(join(dir, file), 'utf8').split('\n').slice(0, -1))
    .map((line) => JSON.parse(line));
}

/** Each command with its outcome. One whose client died while waiting stays `unknown`. */
export function readCommands(dir) {
  const commands = new Map();
  for (const entry of readJournals(dir, 'commands')) {
    commands.set(entry.name, { status: 'unknown', ...commands.get(entry.name), ...entry });
  }
  return [...commands.values()];
}
