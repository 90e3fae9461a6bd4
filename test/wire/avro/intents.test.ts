import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { toCancelCommand, toCommand } from '../../../src/core/input/command.js';
import { openWire } from '../../../src/wire/index.js';
import { Refused } from '../../../src/wire/types.js';

const wire = openWire({ namespace: 'test' });
const mintId = () => randomBytes(16);
const arrival = { appendedAt: 0, position: Buffer.alloc(16) };
const reminder = (verb, fields = {}) => toCommand(verb, { id: 'a', dueAt: new Date(1000), ...fields }, 0, mintId);
const readBack = (commands) => wire.decodeCommands(wire.encodeStoredCommands(commands), arrival);

test('an intent is read as it was written, and leaves the headers as they were', async () => {
  const fields = { headers: { tenant: 'acme' }, orderKey: 'k' };
  const moves = { position: mintId(), through: mintId(), from: -5, replaces: true };
  const commands = [
    { ...reminder('replace', fields), continues: true },
    { ...reminder('schedule', fields), moves },
    { ...toCancelCommand('a', 0, mintId), erases: true },
    { ...toCancelCommand({ tag: 't' }, 0, mintId), erases: true },
  ];
  expect(await readBack(commands)).toEqual(commands);
});

test.for([
  ['schedule', 'ripen-erases', 'true'],
  ['schedule', 'ripen-continues', 'true'],
  ['replace', 'ripen-continues', 'false'],
  ['schedule', 'ripen-moves', 'too short'],
  ['replace', 'ripen-moves', 'x'.repeat(41)],
])('a %s with %s: %s is refused', async ([verb, name, text]) => {
  const [read] = await readBack([{ ...reminder(verb), headers: [{ name, value: Buffer.from(text) }] }]);
  expect(read).toBeInstanceOf(Refused);
  expect(read.reason).toMatch(/reserved/);
});
