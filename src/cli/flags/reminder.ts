/** From the flags of `schedule` and `replace` to a checked command. */
import { randomBytes } from 'node:crypto';
import { invalidInput } from '../../core/errors.js';
import { badValue } from '../../core/input/bad-input.js';
import { toCommand } from '../../core/input/command.js';
import { checkCommand } from '../../core/input/limits.js';
import type { Command } from '../../core/model.js';
import { jsonFault } from '../../files/import/json-text.js';
import { type RuleFlags, repeatOf } from './rule.js';
import { toFlag } from './settings.js';

type TextFlag =
  'kind' | 'delay' | 'dueAt' | 'payload' | 'expiresAfter' | 'spread' | 'lane' | 'orderKey' | 'target' | 'commandId';

export interface ReminderFlags extends RuleFlags, Partial<Record<TextFlag, string>> {
  id: string;
  tags?: string[];
  tag?: string[];
  header?: string[];
  keepFirst?: boolean;
}

export function commandOf(verb: 'schedule' | 'replace', flags: ReminderFlags, nowMs: number): Command {
  const { id, kind, delay, dueAt, timeZone, expiresAfter, spread, lane, target, commandId, orderKey, keepFirst } =
    flags;
  const repeat = repeatOf(flags);
  const when = (['delay', 'dueAt', 'every', 'cron'] as const).filter((name) => flags[name] !== undefined).map(toFlag);
  if (when.length === 0)
    throw invalidInput('flags', 'no due time is given. Give --delay, --due-at, --every or --cron.');
  if (when.length > 1) throw invalidInput('flags', `${when.join(' and ')} are given together. Give only one of them.`);
  const tags = [...(flags.tags ?? []), ...(flags.tag ?? [])];
  const input = { id, kind, delay, dueAt, timeZone, repeat, tags, expiresAfter, spread, lane, target, commandId };
  const command = toCommand(verb, { ...input, orderKey, keepFirst }, nowMs, () => randomBytes(16));
  // Neither passes through an object, which would round large integers and lose a repeated header.
  if (flags.payload !== undefined) command.payload = payloadOf(flags.payload);
  if (flags.header) command.headers = [...command.headers, ...flags.header.map(headerOf)];
  checkCommand(command, nowMs);
  return command;
}

function payloadOf(text: string): Buffer {
  const fault = jsonFault(text.replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, ''));
  if (fault) throw invalidInput('flags', `--payload ${fault}. Write '{"orderId":17}', or '"text"' for a string.`);
  return Buffer.from(text);
}

function headerOf(text: string) {
  const at = text.indexOf('=');
  // Only the first word is quoted back: what follows `Authorization:` is a secret.
  if (at < 0) throw badValue('--header', text.split(/[\s:]/)[0], 'has no value. Write name=value.');
  return { name: text.slice(0, at), value: Buffer.from(text.slice(at + 1)) };
}
