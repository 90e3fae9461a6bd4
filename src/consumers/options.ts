/**
 * The options and the result of `consume`. This file loads no driver, so that the test kit can make the same checks.
 */

import type { ClientBase } from 'pg';
import { invalidInput } from '../core/errors.js';
import { checkFields } from '../core/input/bad-input.js';
import { parseDuration } from '../core/input/duration.js';
import type { Duration } from '../core/input/fields.js';
import { TARGETS_GROUP } from '../core/names.js';
import type { GroupSettings } from './group/group.js';
import { type From, parseFrom } from './group/registration.js';
import type { Handlers } from './handlers.js';
import { Routes } from './routes.js';

export interface ConsumeOptions<Kinds = Record<string, unknown>, Tx = ClientBase> {
  /** Every group gets every reminder. Processes that share a name share the work. */
  group: string;
  handlers: Handlers<Kinds, Tx>;
  /** Where a new group starts. It must say if another group has handled any of its kinds. Default: the oldest record kept. */
  from?: From | undefined;
  /**
   * Makes a group that reads history, as for an audit. It gets all that was released, whatever was cancelled afterwards,
   * but for erasures. It does not count as having handled anything.
   */
  observe?: boolean | undefined;
  /** How long after a worker dies its attempts are taken over. Default 30s. */
  lease?: Duration | undefined;
  /** How many reminders of one kind and lane may be pending, before further ones are deferred. Default 10,000. */
  maxPending?: number | undefined;
  /** Lets a group start on another database than before, as when it is first given a `serviceDatabase`. */
  moved?: boolean | undefined;
}

export interface Consumer {
  /** Finishes the work in hand, commits, and leaves the group. In one of its own handlers, it only begins to. */
  stop(): Promise<void>;
  /** This process's counts and lateness for the group, in Prometheus's text format. */
  metrics(): Promise<string>;
}

const OPTIONS = new Set(['group', 'handlers', 'from', 'observe', 'lease', 'maxPending', 'moved']);
const GROUP_NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;

export function checkConsumeOptions(options: ConsumeOptions): Omit<GroupSettings, 'groupNo'> {
  if (typeof options !== 'object' || options === null)
    throw invalidInput('options', 'consume needs { group, handlers }.');
  checkFields(options, OPTIONS);
  const { group: name, lease = '30s', maxPending = 10_000, moved = false, observe = false } = options;
  if (typeof name !== 'string' || !GROUP_NAME.test(name)) {
    throw invalidInput('group', 'group must be 1 to 100 letters, digits, dots, dashes or underscores, as in orders.');
  }
  if (name === TARGETS_GROUP) throw invalidInput('group', `group "${name}" is Ripen's own. Choose another name.`);
  const leaseMs = parseDuration(lease, 'lease');
  if (leaseMs < 500) throw invalidInput('lease', 'lease must be at least 500ms.');
  if (!Number.isInteger(maxPending) || maxPending < 1)
    throw invalidInput('maxPending', 'maxPending must be a whole number from 1.');
  if (typeof moved !== 'boolean') throw invalidInput('moved', 'moved must be true or false.');
  if (typeof observe !== 'boolean') throw invalidInput('observe', 'observe must be true or false.');
  parseFrom(options.from);
  return {
    name,
    routes: new Routes(options.handlers),
    leaseMs,
    maxPending,
    moved,
    observes: observe,
  };
}
