/** The header protocol: a command that any Kafka client can write. See docs/protocol.md. */
import { isUtf8 } from 'node:buffer';
import { toRule } from '../../core/calendar/rule.js';
import { invalidInput } from '../../core/errors.js';
import { KEEP_FIRST_HEADER, withKeepFirst } from '../../core/flow/keep-first.js';
import { withOrderKey } from '../../core/flow/order.js';
import { quote } from '../../core/input/bad-input.js';
import { DEFAULT_KIND, toCommand } from '../../core/input/command.js';
import { parseDuration } from '../../core/input/duration.js';
import { parseInstant } from '../../core/input/instant.js';
import { ATTEMPT_HEADER, PARTITION_HEADER, RETRY_HEADER } from '../../core/input/target-headers.js';
import { type Command, type Header, LANES, type RawRecord } from '../../core/model.js';
import { ORIGINAL_TIMESTAMP_HEADER } from '../../core/names.js';
import { admit, parseRepeat, refusal } from '../admission.js';
import { NO_HEADERS, NO_TAGS } from '../avro/content.js';
import { CONTINUES_HEADER } from '../avro/intents.js';
import { commandIdFromText, derivedCommandId } from '../command-id.js';
import type { Arrival, Refused } from '../types.js';
import { type PlainHeaders, type Setting, sortHeaders } from './headers.js';
import { nextAttempt } from './retry.js';

type Settings = PlainHeaders['settings'];

const DUE_HEADERS: readonly Setting[] = ['ripen-due-at', 'ripen-delay', 'ripen-repeat', RETRY_HEADER];
const ADD_A_DUE_HEADER = 'Add ripen-delay, ripen-due-at or ripen-repeat';

export function readPlainRecord(record: RawRecord, arrival: Arrival): Command | Refused {
  try {
    return admit(interpret(record, arrival), arrival.appendedAt);
  } catch (error) {
    return refusal(error, record, statedId(record));
  }
}

function interpret(record: RawRecord, arrival: Arrival): Command {
  const headers = sortHeaders(record.headers);
  const { settings } = headers;
  const retry = settings.has(RETRY_HEADER) ? nextAttempt(record, headers) : undefined;
  const command = blankCancel(retry ? retry.commandId : statedCommandId(settings), arrival);

  const tag = settings.get('ripen-cancel-tag');
  if (tag !== undefined) {
    if (headers.tags.length > 0 || settings.size > (settings.has('ripen-command-id') ? 2 : 1)) {
      throw invalidInput('ripen-cancel-tag', 'ripen-cancel-tag goes with no other ripen header but ripen-command-id.');
    }
    command.verb = 'cancelTag';
    command.id = tag;
    return command;
  }

  const due = DUE_HEADERS.filter((name) => settings.has(name));
  if (due.length > 1) throw invalidInput('headers', `The record has ${due.join(' and ')}. Give only one of them.`);
  if (due.length === 0) {
    if (record.value !== null) throw invalidInput('headers', whyNoCancel(record.value));
    command.id = settings.get('ripen-id') ?? idFromKey(record, settings);
    return command;
  }

  command.target = settings.get('ripen-target') ?? null;
  if (command.target !== null) command.targetKey = record.key;
  command.id =
    settings.get('ripen-id') ??
    (command.target === null ? idFromKey(record, settings) : `record:${command.commandId.toString('hex')}`);
  // Each retry under one id is a new use of that id, which the ledger would otherwise take for a duplicate.
  const reusesId = settings.has('ripen-id') && (retry !== undefined || headers.echoed.has(ATTEMPT_HEADER));
  command.verb = isSet(settings, 'ripen-replace') || reusesId ? 'replace' : 'schedule';
  if (isSet(settings, CONTINUES_HEADER)) {
    if (command.verb !== 'replace') {
      throw invalidInput(CONTINUES_HEADER, `${CONTINUES_HEADER} needs ripen-replace. Add it, or leave this out.`);
    }
    command.continues = true;
  }
  command.kind = settings.get('ripen-kind') ?? DEFAULT_KIND;
  command.payload = record.value;
  command.tags = headers.tags;
  command.headers = withOrderKey(
    withKeepFirst(withTargetHeaders(retry?.headers ?? headers.others, headers), isSet(settings, KEEP_FIRST_HEADER)),
    settings.get('ripen-order-key') ?? null,
  );
  command.expiresAfterMs = duration(settings, 'ripen-expires-after');
  command.lane = choice(settings, 'ripen-lane', LANES) ?? 'ordinary';
  setDue(command, settings, retry?.delayMs ?? duration(settings, 'ripen-delay'));
  return command;
}

function statedCommandId(settings: Settings): Buffer | null {
  const text = settings.get('ripen-command-id');
  return text === undefined ? null : commandIdFromText(text);
}

/** `own`, and after them what the delivery to a target needs to know. */
function withTargetHeaders(own: readonly Header[], { settings, echoed }: PlainHeaders): readonly Header[] {
  const partition = settings.get(PARTITION_HEADER);
  if (!settings.has('ripen-target')) {
    if (partition === undefined) return own;
    throw invalidInput(PARTITION_HEADER, `${PARTITION_HEADER} needs ripen-target. Add it, or leave this out.`);
  }
  const headers = [...own];
  const original = echoed.get(ORIGINAL_TIMESTAMP_HEADER);
  if (original) headers.push({ name: ORIGINAL_TIMESTAMP_HEADER, value: original });
  if (partition !== undefined) headers.push({ name: PARTITION_HEADER, value: Buffer.from(partition) });
  return headers;
}

function blankCancel(ownId: Buffer | null, arrival: Arrival): Command {
  return {
    id: '',
    kind: DEFAULT_KIND,
    payload: null,
    tags: NO_TAGS,
    headers: NO_HEADERS,
    expiresAfterMs: null,
    lane: 'ordinary',
    target: null,
    targetKey: null,
    verb: 'cancel',
    dueAt: null,
    delayMs: null,
    repeat: null,
    scheduledFrom: null,
    scheduledTo: null,
    commandId: ownId ?? derivedCommandId(arrival.position, 0),
    resendKey: ownId,
  };
}

function setDue(command: Command, settings: Settings, delayMs: number | null): void {
  const timeZone = settings.get('ripen-time-zone');
  const dueAt = settings.get('ripen-due-at');
  const repeat = settings.get('ripen-repeat');
  const shiftMs = shiftOf(command, duration(settings, 'ripen-spread'));
  if (delayMs !== null) command.delayMs = delayMs + shiftMs;
  if (dueAt !== undefined) {
    command.dueAt = parseInstant(dueAt, 'ripen-due-at', timeZone) + shiftMs;
  }
  if (repeat !== undefined) command.repeat = toRule(parseRepeat(repeat, 'ripen-repeat'), { timeZone, shiftMs });
}

/** The id's share of a spread is what the library would add to a delay of nothing. */
function shiftOf({ id, commandId }: Command, spreadMs: number | null): number {
  if (spreadMs === null) return 0;
  return toCommand('schedule', { id, delay: '0s', spread: `${spreadMs}ms` }, 0, () => commandId).delayMs ?? 0;
}

function duration(settings: Settings, name: Setting): number | null {
  const text = settings.get(name);
  return text === undefined ? null : parseDuration(text, name);
}

function choice<T extends string>(settings: Settings, name: Setting, options: readonly T[]): T | undefined {
  const text = settings.get(name);
  if (text === undefined || options.includes(text as T)) return text as T | undefined;
  throw invalidInput(name, `${name} ${quote(text)} is not understood. Write ${options.join(' or ')}.`);
}

function isSet(settings: Settings, name: Setting): boolean {
  return choice(settings, name, ['false', 'true']) === 'true';
}

function idFromKey({ key }: RawRecord, settings: Settings): string {
  if (settings.has('ripen-target')) {
    throw invalidInput('id', `With ripen-target the key is not the id. ${ADD_A_DUE_HEADER}, or ripen-id to cancel.`);
  }
  if (key === null || key.length === 0) throw invalidInput('id', 'The record has no id. Give it a key, or ripen-id.');
  if (!isUtf8(key)) throw invalidInput('id', 'The key is not valid UTF-8, so it cannot be the id. Add ripen-id.');
  return key.toString();
}

function whyNoCancel(value: Buffer): string {
  return value.length === 0
    ? `The value is empty but not null, and there is no due header. To cancel, send a null value (kcat -Z). ${ADD_A_DUE_HEADER} to schedule.`
    : `The record has a value but no due header. ${ADD_A_DUE_HEADER}; or ripen-format: 1 if the value is Avro commands.`;
}

/** The id under which a refused record's sender will look for it. */
function statedId({ key, headers }: RawRecord): string | null {
  const keyIsId = !headers.some(({ name }) => name === 'ripen-target' || name === 'ripen-cancel-tag');
  const id = headers.find(({ name }) => name === 'ripen-id')?.value ?? (keyIsId ? key : null);
  return id !== null && isUtf8(id) ? id.toString() : null;
}
