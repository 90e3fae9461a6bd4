/** The layout of commands.avsc. */
import { invalidInput } from '../../core/errors.js';
import { type Command, type Header, LANES, type RawRecord, VERBS } from '../../core/model.js';
import { admit, canonicalRule, refusal } from '../admission.js';
import { derivedCommandId } from '../command-id.js';
import type { Arrival, Refused } from '../types.js';
import { readHeaders, readKind, readTags } from './content.js';
import { encodeCommands } from './encoding.js';
import { takeIntent } from './intents.js';
import { Malformed, type Reader } from './reader.js';
import { COMMANDS, FORMAT } from './schemas.js';

export const FORMAT_HEADER = 'ripen-format';

/** A command's position has two bytes for its index in the bundle. */
const MAX_COMMANDS = 65_535;
const FORMAT_HEADERS: readonly Header[] = Object.freeze([{ name: FORMAT_HEADER, value: Buffer.from(String(FORMAT)) }]);
const BLOCK_OF_ONE = Buffer.of(2);
const END_OF_ARRAY = Buffer.of(0);
const ABSENT = Buffer.alloc(0);

/** A record for `schedule`, whose value starts with `prefix`. */
export function commandsRecord(prefix: Buffer, commands: readonly Command[]): RawRecord {
  if (commands.length > MAX_COMMANDS) throw new RangeError(`a bundle holds at most ${MAX_COMMANDS} commands`);
  return { key: null, value: encodeCommands(prefix, commands), headers: FORMAT_HEADERS };
}

/** Reads and checks a bundle. A refused command keeps its own bytes, as a bundle of one. */
export function readCommands(input: Reader, arrival: Arrival): (Command | Refused)[] {
  const commands: (Command | Refused)[] = [];
  for (let count = input.block(); count > 0; count = input.block()) {
    if (commands.length + count > MAX_COMMANDS) throw new Malformed(`it has over ${MAX_COMMANDS} commands`);
    while (count-- > 0) commands.push(readChecked(input, arrival, commands.length));
  }
  return commands;
}

function readChecked(input: Reader, arrival: Arrival, index: number): Command | Refused {
  const start = input.at;
  const command = readCommand(input, arrival, index);
  const { flaw } = input;
  input.flaw = null;
  try {
    if (flaw !== null) throw invalidInput('command', `In this command ${flaw}. Correct it and send it again.`);
    if (command.headers.length > 0) takeIntent(command);
    if (command.repeat !== null) command.repeat = canonicalRule(command.repeat);
    return admit(command, arrival.appendedAt);
  } catch (error) {
    const value = Buffer.concat([COMMANDS.prefix, BLOCK_OF_ONE, input.buffer.subarray(start, input.at), END_OF_ARRAY]);
    const id = flaw !== null && command.id.includes('\ufffd') ? null : command.id;
    return refusal(error, { key: null, value, headers: FORMAT_HEADERS }, id);
  }
}

function readCommand(input: Reader, arrival: Arrival, index: number): Command {
  const command: Command = {
    id: input.string('the id'),
    kind: readKind(input),
    payload: input.present() ? input.bytes() : null,
    tags: readTags(input),
    headers: readHeaders(input),
    expiresAfterMs: input.present() ? input.long() : null,
    lane: input.symbol(LANES),
    target: input.present() ? input.string('the target') : null,
    targetKey: input.present() ? input.bytes() : null,
    verb: input.symbol(VERBS),
    dueAt: input.present() ? input.long() : null,
    delayMs: input.present() ? input.long() : null,
    repeat: input.present() ? input.string('repeat') : null,
    scheduledFrom: input.present() ? input.long() : null,
    scheduledTo: input.present() ? input.long() : null,
    commandId: input.present() ? input.bytes16() : ABSENT,
    resendKey: null,
  };
  const minted = input.boolean();
  if (command.commandId === ABSENT) command.commandId = derivedCommandId(arrival.position, index);
  else if (!minted) command.resendKey = command.commandId;
  if (input.present()) command.resendKey = input.bytes16();
  return command;
}
