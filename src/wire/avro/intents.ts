/**
 * What a command asks beyond its verb. On the wire each is a reserved header of the command, so that the schema, and with
 * it every stored record and every producer, stays as it is. No reminder carries them.
 */
import { invalidInput } from '../../core/errors.js';
import type { Command, Header, MoveOrder } from '../../core/model.js';

export const CONTINUES_HEADER = 'ripen-continues';
const ERASES_HEADER = 'ripen-erases';
const MOVES_HEADER = 'ripen-moves';

const TRUE = Buffer.from('true');
// The moved reminder's position, the position `through`, its due time as a double, and whether it replaces.
const MOVE_BYTES = 16 + 16 + 8 + 1;

/** The command's headers as they are written: its intent, if it has one, comes first. */
export function headersWithIntent({ headers, continues, erases, moves }: Command): readonly Header[] {
  if (moves) return [{ name: MOVES_HEADER, value: writeMove(moves) }, ...headers];
  if (continues || erases) return [{ name: erases ? ERASES_HEADER : CONTINUES_HEADER, value: TRUE }, ...headers];
  return headers;
}

/** Turns the first header into the intent that it stands for. Anywhere else it is refused, as any reserved name is. */
export function takeIntent(command: Command): void {
  const { name, value } = command.headers[0] ?? {};
  const { verb } = command;
  const isTrue = value?.equals(TRUE);
  if (name === CONTINUES_HEADER && isTrue && verb === 'replace') command.continues = true;
  else if (name === ERASES_HEADER && isTrue && (verb === 'cancel' || verb === 'cancelTag')) command.erases = true;
  else if (name === MOVES_HEADER && verb === 'schedule' && command.dueAt !== null) command.moves = readMove(value);
  else return;
  command.headers = command.headers.slice(1);
}

function writeMove({ position, through, from, replaces }: MoveOrder): Buffer {
  const bytes = Buffer.concat([position, through], MOVE_BYTES);
  bytes.writeUInt8(Number(replaces), bytes.writeDoubleBE(from, 32));
  return bytes;
}

function readMove(bytes: Buffer | null | undefined): MoveOrder {
  if (bytes?.length !== MOVE_BYTES || !Number.isSafeInteger(bytes.readDoubleBE(32))) {
    throw invalidInput('headers', `${MOVES_HEADER} is reserved. Move a reminder with reschedule.`);
  }
  const [position, through] = [bytes.subarray(0, 16), bytes.subarray(16, 32)];
  return { position, through, from: bytes.readDoubleBE(32), replaces: bytes[40] === 1 };
}
