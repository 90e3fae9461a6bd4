/**
 * Tracks which handler, if any, a call into Ripen comes from. Some calls are harmless elsewhere but not there: a
 * handler that awaited `close()` would wait for itself.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import { invalidInput, RipenError } from '../core/errors.js';
import { keepsFirst } from '../core/flow/keep-first.js';
import type { Command } from '../core/model.js';

export interface Handling {
  namespace: string;
  reminders: readonly { id: string }[];
  /** Tells one consumer's handler from another's. */
  route: { mode: string };
  /** What the call started may live on, and still sees this context. */
  isOver: boolean;
  /** Built at the first command, since most handlers send none. */
  usedIds?: Set<string>;
}

const handling = new AsyncLocalStorage<Handling | undefined>();

export function whileHandling<T>(current: Handling, handler: () => T): T {
  return handling.run(current, handler);
}

export function outsideHandling<T>(work: () => T): T {
  return handling.run(undefined, work);
}

/** The route whose handler is making this call, and would wait for itself if it waited for its consumer to stop. */
export function callingRoute(): object | undefined {
  const current = handling.getStore();
  return current?.isOver ? undefined : current?.route;
}

/** Refuses a call that would outlive the rollback of the transactional handler that makes it. */
export function refuseOutsideTransaction(namespace: string, call: string, wayOut: string): void {
  const current = handling.getStore();
  if (current?.namespace !== namespace || current.isOver || current.route.mode === 'run') return;
  // `onDead` handles no reminder, and has no transaction.
  if (current.reminders.length === 0) return;
  throw invalidInput(
    'tx',
    `${call} in a transactional handler would stand even if its transaction rolled back. ${wayOut}`,
  );
}

/**
 * Applies the rules for a command about the id that is being handled. A replace continues a chain. A schedule is
 * refused, since the id is in use.
 */
export function noteOwnId(namespace: string, command: Command): void {
  const current = handling.getStore();
  if (current?.namespace !== namespace) return;
  current.usedIds ??= new Set(current.reminders.map(({ id }) => id));
  if (!current.usedIds.has(command.id)) return;
  if (command.verb === 'cancel') current.usedIds.delete(command.id);
  else if (command.verb === 'replace') command.continues = true;
  else if (command.verb === 'schedule' && command.repeat === null && !keepsFirst(command)) {
    const id = JSON.stringify(command.id);
    const message = `id ${id} is the reminder being handled, so scheduling it would be a duplicate. Use replace, or a new id.`;
    throw new RipenError('id-conflict', message, { field: 'id' });
  }
}
