// Writing Avro with avsc: types compiled once, and values cut from a slab.
import { typeOf } from '../../dist/wire/avro/resolution.js';
import { BUNDLE, COMMANDS, REMINDER } from '../../dist/wire/avro/schemas.js';

const SLAB_BYTES = 64 * 1024;
const TYPES = new Map([BUNDLE, COMMANDS, REMINDER].map((schema) => [schema, typeOf(schema.definition)]));

// Values are cut one after another from a slab, which saves an allocation each. Bytes once handed out are never reused.
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let start = 0;

function encode(schema, prefix, value) {
  // Negative, by how many bytes are lacking, if it does not fit.
  const end = TYPES.get(schema).encode(value, slab, start + prefix.length);
  if (end < 0) {
    slab = Buffer.allocUnsafeSlow(Math.max(slab.length - start - end, SLAB_BYTES));
    start = 0;
    return encode(schema, prefix, value);
  }
  slab.set(prefix, start);
  const encoded = slab.subarray(start, end);
  start = end;
  return encoded;
}

export function encodeCommands(prefix, commands) {
  return encode(COMMANDS, prefix, { commands: commands.map(storedCommand) });
}

export function encodeReminder(reminder) {
  return encode(REMINDER, REMINDER.prefix, reminder);
}

export function encodeBundle(bundle) {
  return encode(BUNDLE, BUNDLE.prefix, bundle);
}

/** A resend key that is the command's own id is stored as `minted: false`. */
function storedCommand(command) {
  const { commandId, resendKey } = command;
  // Field by field, because a spread that adds a field is several times slower.
  return {
    id: command.id,
    kind: command.kind,
    payload: command.payload,
    tags: command.tags,
    headers: command.headers,
    expiresAfterMs: command.expiresAfterMs,
    lane: command.lane,
    target: command.target,
    targetKey: command.targetKey,
    verb: command.verb,
    dueAt: command.dueAt,
    delayMs: command.delayMs,
    repeat: command.repeat,
    scheduledFrom: command.scheduledFrom,
    scheduledTo: command.scheduledTo,
    commandId,
    minted: resendKey === null,
    resendKey: resendKey?.equals(commandId) ? null : resendKey,
  };
}
