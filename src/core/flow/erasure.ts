/** Which reminders an erasure covers. */
import type { Content, Reminder } from '../model.js';
import { isAfter } from './position.js';
import type { Placed } from './reminder.js';

/** An id, or a tag. */
export interface ErasureTarget {
  scope: 'id' | 'tag';
  name: string;
}

export interface Erasure extends ErasureTarget {
  /** The position of the erasure's cancel. What is scheduled later is another matter, and is kept. */
  through: Buffer;
}

export type Erasable = Pick<Reminder, 'id' | 'tags' | 'position'>;

/** Of a cancel that `erases`. */
export function erasureOf({ command, position }: Placed): Erasure {
  return { scope: command.verb === 'cancelTag' ? 'tag' : 'id', name: command.id, through: position };
}

export function isNamedBy({ scope, name }: ErasureTarget, { id, tags }: Omit<Erasable, 'position'>): boolean {
  return scope === 'id' ? id === name : tags.includes(name);
}

export function covers(erasure: Erasure, reminder: Erasable): boolean {
  return isNamedBy(erasure, reminder) && !isAfter(reminder.position, erasure.through);
}

/** What may be kept of an erased reminder: enough to record that it was cancelled. */
export function withoutContent<Kept extends Content>(reminder: Kept): Kept {
  return { ...reminder, payload: null, headers: [], targetKey: null };
}
