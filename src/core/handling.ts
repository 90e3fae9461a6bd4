/** Catches a handler that schedules its own id, which the ledger would silently take for a duplicate. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { RipenError } from './errors.js';
import type { Command } from './model.js';

interface Handling {
  namespace: string;
  reminders: readonly { id: string }[];
  /** Built at the first command, since most handlers send none. */
  usedIds?: Set<string>;
}

const handling = new AsyncLocalStorage<Handling>();

export function whileHandling<T>(namespace: string, reminders: readonly { id: string }[], handler: () => T): T {
  return handling.run({ namespace, reminders }, handler);
}

export function refuseOwnId(namespace: string, command: Command): void {
  const current = handling.getStore();
  if (current?.namespace !== namespace) return;
  current.usedIds ??= new Set(current.reminders.map(({ id }) => id));
  if (command.verb === 'cancel') current.usedIds.delete(command.id);
  else if (command.verb === 'schedule' && command.repeat === null && current.usedIds.has(command.id)) {
    const id = JSON.stringify(command.id);
    const message = `id ${id} is the reminder being handled, so scheduling it would be a duplicate. Use replace, or a new id.`;
    throw new RipenError('id-conflict', message, { field: 'id' });
  }
}
