/**
 * Which group has a claim to a reminder that was released before it had a handler. Two mistakes are ruled out. A handler
 * that ships late must not miss its reminders, and a group that is renamed must not repeat its effects.
 *
 * A group that observes takes no part in either rule. It reads history, and handles nothing.
 */
import { invalidInput, type RipenError } from '../errors.js';
import { quote } from '../input/bad-input.js';

/**
 * Whether a released reminder is owed, and so goes to a group that gains its kind. `takers` are the groups whose
 * ledgers have it.
 */
export function isOwed(takers: readonly { observes: boolean }[]): boolean {
  return takers.every(({ observes }) => observes);
}

/** Whether a new group must look for reminders of its kinds that another has handled, and not start if there are any. */
export function mustBeFirst({ from, observes }: { from: unknown; observes: boolean }): boolean {
  return from === undefined && !observes;
}

/** The refusal for such a group. `handled.group` is null if that group has been removed since. */
export function fromIsNeeded(name: string, handled: { group: string | null; kind: string }): RipenError {
  const other = handled.group === null ? 'a group that has been removed' : `group "${handled.group}"`;
  return invalidInput(
    'from',
    `from is needed: group "${name}" is new, and ${other} has handled reminders of kind ${quote(handled.kind)}. ` +
      'Give latest to skip them, oldest to handle them again, or a time. If this group only reads history, let it observe.',
  );
}
