import avro from 'avsc';
import { expect, test } from 'vitest';
import { openerFor } from '../../../src/wire/avro/resolution.js';
import { COMMANDS } from '../../../src/wire/avro/schemas.js';

const renamed = (changes) => avro.Type.forSchema({ ...JSON.parse(COMMANDS.definition), ...changes });

test("a writer's schema may be in another namespace", () => {
  const value = renamed({}).toBuffer({ commands: [] });
  expect(openerFor(COMMANDS, renamed({ namespace: 'com.example.generated' }))(value, 0).buffer).toEqual(value);
});

test('it may not have another name', () => {
  expect(() => openerFor(COMMANDS, renamed({ name: 'Orders' }))).toThrow('Orders');
});
