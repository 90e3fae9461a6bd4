// Reading Avro with avsc: types compiled once, and values decoded in place. avsc believes any count and replaces invalid
// UTF-8, so each value is first walked, as values of foreign schemas are, and its text is looked at afterwards.
import { Tap } from 'avsc/lib/utils.js';
import { Malformed, Reader } from '../../dist/wire/avro/reader.js';
import { typeOf, Walk } from '../../dist/wire/avro/resolution.js';
import { BUNDLE, COMMANDS, DELIVERY, REMINDER } from '../../dist/wire/avro/schemas.js';

const [COMMANDS_TYPE, REMINDER_TYPE, BUNDLE_TYPE, DELIVERY_TYPE] = [COMMANDS, REMINDER, BUNDLE, DELIVERY].map(
  ({ definition }) => typeOf(definition),
);
const COMMAND = COMMANDS_TYPE.field('commands').type.itemsType;
const FIRST_GENERATION = Buffer.alloc(16);

// What `type.decode` does, without the object that it returns.
function read(input, type) {
  new Walk(new Reader(input.buffer, input.at)).over(type, 0);
  const tap = new Tap(input.buffer, input.at);
  const value = type._read(tap);
  if (value.id?.includes('\ufffd') || value.kind?.includes('\ufffd')) throw new Malformed('text may not be UTF-8');
  input.at = tap.pos;
  return value;
}

export function readCommand(input, derivedId) {
  const command = read(input, COMMAND);
  if (command.commandId === null) command.commandId = derivedId();
  else if (!command.minted) command.resendKey ??= command.commandId;
  return command;
}

export const readReminder = (input) => read(input, REMINDER_TYPE);
export const readBundle = (input) => read(input, BUNDLE_TYPE);

export function readDelivery(input) {
  const delivery = read(input, DELIVERY_TYPE);
  delivery.generation ??= FIRST_GENERATION;
  return delivery;
}
