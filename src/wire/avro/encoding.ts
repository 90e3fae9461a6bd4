/**
 * Writes Ripen's values. Encoding is much of a producer's work, and avsc takes over three times as long over it.
 * Tests hold this code byte for byte against avsc and `schemas/`.
 */
import {
  type Bundle,
  type Command,
  type Content,
  type Delivery,
  type Header,
  LANES,
  type Reminder,
  VERBS,
} from '../../core/model.js';
import { isZero, MISSED, startsWith } from './content.js';
import { headersWithIntent } from './intents.js';
import { BUNDLE, REMINDER } from './schemas.js';
import { Writer } from './writer.js';

// More than a due time and a length take.
const ENTRY_FRAMING_BYTES = 16;

const out = new Writer();

export function encodeCommands(prefix: Buffer, commands: readonly Command[]): Buffer {
  out.begin(prefix);
  out.array(commands, writeCommand);
  return out.finish();
}

export function encodeReminder(reminder: Reminder): Buffer {
  out.begin(REMINDER.prefix);
  writeReminder(reminder);
  return out.finish();
}

export function encodeBundle({ lane, entries }: Bundle): Buffer {
  const bytes = entries.reduce((sum, { body }) => sum + ENTRY_FRAMING_BYTES + body.length, 2 * ENTRY_FRAMING_BYTES);
  out.begin(BUNDLE.prefix, bytes);
  out.symbol(LANES, lane);
  out.array(entries, ({ dueAt, body }) => {
    out.long(dueAt);
    out.bytes(body);
  });
  return out.finish();
}

/** A delivery is a reminder with one more field, so the bytes of its `reminder` are copied if this version wrote them. */
export function encodeDelivery(prefix: Buffer, delivery: Delivery, reminder?: Buffer): Buffer {
  out.begin(prefix);
  if (reminder && startsWith(reminder, REMINDER.prefix)) out.raw(reminder.subarray(REMINDER.prefix.length));
  else writeReminder(delivery);
  // The first generation, which is all zeros, is stored as null.
  const generation = isZero(delivery.generation) ? null : delivery.generation;
  if (out.present(generation)) out.bytes16(generation);
  return out.finish();
}

function writeContent(content: Content, headers: readonly Header[]): void {
  const { id, kind, payload, tags, expiresAfterMs, lane, target, targetKey } = content;
  out.string(id);
  out.string(kind);
  if (out.present(payload)) out.bytes(payload);
  out.array(tags, writeTag);
  out.array(headers, writeHeader);
  if (out.present(expiresAfterMs)) out.long(expiresAfterMs);
  out.symbol(LANES, lane);
  if (out.present(target)) out.string(target);
  if (out.present(targetKey)) out.bytes(targetKey);
}

function writeTag(tag: string): void {
  out.string(tag);
}

function writeHeader({ name, value }: Header): void {
  out.string(name);
  if (out.present(value)) out.bytes(value);
}

/** A resend key that is the command's own id is stored as `minted: false`. */
function writeCommand(command: Command): void {
  const { dueAt, delayMs, repeat, scheduledFrom, scheduledTo, commandId, resendKey } = command;
  writeContent(command, headersWithIntent(command));
  out.symbol(VERBS, command.verb);
  if (out.present(dueAt)) out.long(dueAt);
  if (out.present(delayMs)) out.long(delayMs);
  if (out.present(repeat)) out.string(repeat);
  if (out.present(scheduledFrom)) out.long(scheduledFrom);
  if (out.present(scheduledTo)) out.long(scheduledTo);
  if (out.present(commandId)) out.bytes16(commandId);
  out.boolean(resendKey === null);
  const otherKey = resendKey?.equals(commandId) ? null : resendKey;
  if (out.present(otherKey)) out.bytes16(otherKey);
}

function writeReminder(reminder: Reminder): void {
  const { nextDueAt, missed } = reminder;
  writeContent(reminder, reminder.headers);
  out.long(reminder.dueAt);
  out.bytes16(reminder.commandId);
  out.bytes16(reminder.position);
  out.boolean(reminder.replaces);
  out.long(reminder.occurrence);
  if (out.present(nextDueAt)) out.long(nextDueAt);
  if (out.present(missed)) out.symbol(MISSED, missed);
}
