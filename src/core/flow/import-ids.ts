/**
 * How a row that is imported again is recognised. Its command id says what the row holds, and Ripen keeps each
 * **version** of an imported id with the position at which it first came. A row that equals the id's latest version
 * takes that position, so it restarts no delay and undoes no cancel. Any other row is a new version, at its own
 * position: also one that goes back to what an older version said.
 *
 * The 16 bytes of such a command id are:
 *
 * | 5                 | 3                                       | 4        | 4                                    |
 * | ----------------- | --------------------------------------- | -------- | ------------------------------------ |
 * | a hash of the row | a hash of what the ledger does not keep | a marker | zeros, and once placed, the version's |
 */
import { hash } from 'node:crypto';
import { BoundedMemo } from '../bounded-memo.js';
import type { Command } from '../model.js';
import { KEEP_FIRST_HEADER } from './keep-first.js';
import { isAfter } from './position.js';
import type { Placed } from './reminder.js';

const SETTINGS_AT = 5;
const MARKER_AT = 8;
const VERSION_AT = 12;
const ROW_MARKER = 0x6b3f_a1d4;
const FILE_MARKER = 0x9d1c_52e7;

const settingsHashes = new BoundedMemo<string, string>(16);

export interface Version {
  id: string;
  position: Buffer;
  /** The first 8 bytes of its rows' command id. */
  digest: Buffer;
}

/** The command id that import sends. `payload` is the row's payload, in one spelling. Stored versions depend on this. */
export function rowCommandId(command: Command, payload: string | null): Buffer {
  const { id, kind, dueAt, delayMs, repeat, target, targetKey, tags, lane, expiresAfterMs } = command;
  const headers = command.headers
    .filter(({ name }) => name !== KEEP_FIRST_HEADER)
    .map(({ name, value }) => JSON.stringify([name, value?.toString('base64')]));
  const settings = JSON.stringify([tags.toSorted(), headers.sort(), lane, expiresAfterMs]);
  const row = JSON.stringify([id, kind, dueAt, delayMs, repeat, target, targetKey?.toString('base64'), settings]);
  const commandId = Buffer.allocUnsafe(16).fill(0);
  commandId.write(hash('sha256', `${row}${payload ?? ''}`), 0, SETTINGS_AT, 'hex');
  commandId.write(
    settingsHashes.get(settings) ?? settingsHashes.keep(settings, hash('sha256', settings)),
    SETTINGS_AT,
    MARKER_AT - SETTINGS_AT,
    'hex',
  );
  commandId.writeUInt32BE(ROW_MARKER, MARKER_AT);
  return commandId;
}

/** Whether the command is an imported row that has not been placed yet. Its resend key is its file's. */
export function isImportedRow(command: Command): boolean {
  return hasMarker(command, ROW_MARKER);
}

/** Whether both are imported rows, and differ in their tags, headers, order key, lane or expiry. That is an edit too. */
export function areEditedRows(a: { commandId: Buffer }, b: { commandId: Buffer }): boolean {
  return (
    a.commandId.readUInt32BE(MARKER_AT) === ROW_MARKER &&
    b.commandId.readUInt32BE(MARKER_AT) === ROW_MARKER &&
    a.commandId.compare(b.commandId, SETTINGS_AT, MARKER_AT, SETTINGS_AT, MARKER_AT) !== 0
  );
}

/**
 * The version that a row belongs to, which is one of `known` unless it is new. `filePosition` is that of the row's file,
 * if release 0.1 or 0.2 imported it. Versions that came after the row play no part, so every reading agrees.
 */
export function versionOf(row: Placed, known: readonly Version[], filePosition: Buffer | undefined): Version {
  const { id, commandId } = row.command;
  const digest = commandId.subarray(0, MARKER_AT);
  let latest: Version | undefined;
  for (const version of known) {
    if (isAfter(version.position, row.position)) continue;
    if (!latest || isAfter(version.position, latest.position)) latest = version;
  }
  if (latest?.digest.equals(digest)) return latest;
  return { id, digest, position: !latest && filePosition ? filePosition : row.position };
}

/** Makes a row a resend of its version. Marks are keyed by command id, so each version and verb needs its own. */
export function placeAs(row: Placed, { id, position }: Version): void {
  const commandId = Buffer.from(row.command.commandId);
  commandId.write(hash('sha256', `${row.command.verb} ${position.toString('hex')} ${id}`), VERSION_AT, 'hex');
  row.command.commandId = commandId;
  row.command.resendKey = commandId;
  row.position = position;
}

/** The second resend key of a command that release 0.2's import wrote, which holds for any order of the file's columns. */
export function contentKeyOf(command: Command): Buffer | null {
  return hasMarker(command, FILE_MARKER) ? command.commandId.subarray(0, VERSION_AT) : null;
}

function hasMarker({ commandId, resendKey }: Command, marker: number): boolean {
  return resendKey !== null && commandId.readUInt32BE(MARKER_AT) === marker && !resendKey.equals(commandId);
}
