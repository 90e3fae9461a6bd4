/** Turns rows into commands. Both passes of an import do it here, so they leave out the same rows. */

import { toRule } from '../../core/calendar/rule.js';
import { invalidInput } from '../../core/errors.js';
import { rowCommandId } from '../../core/flow/import-ids.js';
import { keepsFirst, withKeepFirst } from '../../core/flow/keep-first.js';
import { orderKeyOf, withOrderKey } from '../../core/flow/order.js';
import { badValue, isRecord, quote } from '../../core/input/bad-input.js';
import { toCommand } from '../../core/input/command.js';
import { checkCommand } from '../../core/input/limits.js';
import { BYTES_HEADER } from '../../core/input/payload.js';
import type { Command, Header } from '../../core/model.js';
import {
  readBase64,
  readBoolean,
  readHeaderList,
  readJson,
  readPlainRule,
  readTags,
  readTarget,
  respellDuration,
} from './cells.js';
import type { DateOrder } from './dates.js';
import { readDueAt, withTimeOfDay } from './due-at.js';
import type { Row } from './fields.js';
import { compact } from './json-text.js';
import { SeenIds } from './seen-ids.js';

const YEAR_2000_MS = Date.UTC(2000, 0, 1);
// A row's command id follows from the rest of its command.
const PROVISIONAL_ID = Buffer.alloc(16, 1);

/** The options that change what a row means. */
export interface RowOptions {
  /** The IANA zone of times with no offset, where the row has no `timeZone` of its own. */
  timeZone?: string | undefined;
  dateOrder?: DateOrder | undefined;
  /** The kind of rows that name none. */
  kind?: string | undefined;
  /** A row that differs from what is under its id replaces that, and is no conflict. */
  replace?: boolean | undefined;
  /** What becomes of rows that are already due. Without it, one that is over a day past refuses the file. */
  overdue?: 'deliver' | 'skip' | undefined;
}

/** What a row says, however it was spelled. It does not depend on the clock, and has not been checked yet. */
export interface Meaning {
  /** Fields for `toCommand`. */
  input: Record<string, unknown>;
  /** JSON text, or bytes. */
  payload: string | Buffer | null;
  /** The record's headers exactly, if the row gave them as a list. */
  headerList: Header[] | null;
}

/** Throws `invalid-input` for a row that cannot be understood. */
export function meaningOf({ fields, exported, problem }: Row, options: RowOptions): Meaning {
  if (problem) throw invalidInput('row', problem);
  const { id, kind = options.kind, delay, repeat, timeZone = options.timeZone, tags, headers, target } = fields;
  const input: Record<string, unknown> = { id, kind };
  const dueAt = fields.dueTime === undefined ? fields.dueAt : withTimeOfDay(fields.dueAt, fields.dueTime);
  const isJson = repeat?.trimStart()[0] === '{';
  const plainRule = repeat === undefined || isJson ? undefined : readPlainRule(repeat);
  if (repeat !== undefined && isJson) {
    const rule = readJson(repeat, 'repeat', '{"every":"day","time":"09:00"}');
    input.repeat = rule;
    if (isRecord(rule) && rule.timeZone === undefined) input.timeZone = timeZone;
  }
  // `list` shows a series with its next due time, which follows from the rule.
  if (dueAt !== undefined && !(exported && isJson)) {
    const ms = readDueAt(dueAt, timeZone, options.dateOrder);
    // A small number would be taken for epoch seconds.
    input.dueAt = ms < YEAR_2000_MS ? new Date(ms) : ms;
  }
  if (plainRule) {
    // An offset in dueAt does not say when the clocks change.
    if (timeZone === undefined)
      throw badValue('repeat', repeat, 'has no time zone. Give --time-zone, such as --time-zone UTC.');
    Object.assign(input, { repeat: { ...plainRule, startAt: input.dueAt }, dueAt: undefined, timeZone });
  }
  if (delay !== undefined) input.delay = respellDuration(delay);
  if (fields.expiresAfter !== undefined) input.expiresAfter = respellDuration(fields.expiresAfter);
  if (fields.spread !== undefined) input.spread = respellDuration(fields.spread);
  if (fields.lane !== undefined) input.lane = fields.lane.trim().toLowerCase();
  if (target !== undefined) input.target = readTarget(target);
  if (fields.orderKey !== undefined) input.orderKey = fields.orderKey;
  if (fields.keepFirst !== undefined) input.keepFirst = readBoolean(fields.keepFirst, 'keepFirst');
  if (tags !== undefined) input.tags = readTags(tags);
  const given = headers === undefined ? undefined : readJson(headers, 'headers', '{"tenant":"acme"}');
  const headerList = Array.isArray(given) ? readHeaderList(given) : null;
  if (given !== undefined && !headerList) input.headers = given;
  return { input, payload: payloadOf(fields), headerList };
}

function payloadOf({ payload, payloadBase64 }: Row['fields']): string | Buffer | null {
  if (payloadBase64 === undefined) {
    // Indentation belongs to the file, not to the payload.
    return payload !== undefined && /[\r\n]/.test(payload) ? compact(payload) : (payload ?? null);
  }
  if (payload === undefined) return readBase64(payloadBase64, 'payloadBase64');
  throw invalidInput('payload', 'payload and payloadBase64 are given together. Give only one of them.');
}

/** The commands of one pass over a file. It must be given every understood row, in order. */
export class RowCommands {
  private readonly seen = new SeenIds();

  constructor(
    private readonly options: RowOptions,
    private readonly nowMs: number,
  ) {}

  /** The checked command, without its ids. Null for a row that asked, or was asked, to be passed over. */
  of({ line }: Row, meaning: Meaning): Command | null {
    const command = this.checked(meaning);
    if (this.options.overdue === 'skip' && command.dueAt !== null && command.dueAt < this.nowMs) return null;
    const earlier = this.seen.earlierLine(command.id, line);
    if (earlier === undefined) return command;
    if (keepsFirst(command)) return null;
    const wayOut = 'Give each row an id of its own, or true in a keepFirst column.';
    throw invalidInput('id', `id ${quote(command.id)} is on line ${earlier} too. ${wayOut}`);
  }

  private checked({ input, payload, headerList }: Meaning): Command {
    // An export gives the share of a spread that a series has, since the spread itself is not stored.
    const { shiftMs, ...repeat } = isRecord(input.repeat) ? input.repeat : {};
    const given = shiftMs === undefined ? input : { ...input, repeat };
    const command = toCommand(this.options.replace ? 'replace' : 'schedule', given, this.nowMs, () => PROVISIONAL_ID);
    if (shiftMs !== undefined && input.spread === undefined) {
      command.repeat = toRule(repeat, { timeZone: input.timeZone as string | undefined, shiftMs: shiftMs as number });
    }
    if (payload === null && !headerList) return command;
    // Set here, because toCommand would write JSON anew.
    command.payload = typeof payload === 'string' ? Buffer.from(payload) : payload;
    if (headerList) command.headers = withOrderKey(withKeepFirst(headerList, keepsFirst(command)), orderKeyOf(command));
    else if (typeof payload !== 'string') command.headers = [...command.headers, BYTES_HEADER];
    checkCommand(command, this.nowMs);
    return command;
  }
}

/** Gives a row's command the ids by which it is recognised, whatever the file's format and the order of its columns. */
export function identify(command: Command, { extras }: Row, { payload }: Meaning, fileKey: Buffer): Command {
  const json = extras ? `{${extras.toSorted()}}` : payload;
  command.commandId = rowCommandId(
    command,
    typeof json === 'string' ? compact(json) : json && `=${json.toString('base64')}`,
  );
  command.resendKey = fileKey;
  return command;
}
