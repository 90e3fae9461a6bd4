import type { Running } from '../runtime/context.js';
import type { Head } from '../store/delivery/queue.js';
import type { Caller } from './attempts/calls.js';
import type { Group } from './group/group.js';

export interface ConsumerContext extends Running, Omit<Caller, 'log'> {
  group: Group;
  /** Tells this process's reader of the queue of a new pending row, so that it need not wait for its next look. */
  notePending(head: Head): void;
}
