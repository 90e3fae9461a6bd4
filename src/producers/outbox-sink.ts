import { LAST_POSITION, makePosition, OUTBOX_PARTITION } from '../core/flow/position.js';
import { bearsOnMarks, isUrgent } from '../core/flow/priority.js';
import { subjectOf } from '../core/flow/service-cancels.js';
import { chunks, groupBy } from '../core/lists.js';
import type { Command } from '../core/model.js';
import type { Clock } from '../core/ports.js';
import type { Service } from '../store/service/service.js';
import {
  addOutboxCommands,
  addServiceCommands,
  checkTransaction,
} from '../store/user-transactions/caller-transaction.js';
import type { Wire } from '../wire/types.js';
import type { OwnCommits } from './own-commits.js';
import type { Sink } from './producer.js';
import { BUNDLE_LIMIT, commandBytes } from './sender.js';

export interface OutboxParts {
  namespace: string;
  wire: Wire;
  clock: Clock;
  commits: OwnCommits;
  service: Service | undefined;
}

const writing = new WeakMap<object, Promise<unknown>>();

/** Writes commands in a caller's transaction, one after another, in the order of the calls. */
export function outboxSink(tx: unknown, { namespace, wire, clock, commits, service }: OutboxParts): Sink {
  return (commands) => {
    const key = typeof tx === 'object' && tx !== null ? tx : {};
    const written = (writing.get(key) ?? Promise.resolve()).then(async () => {
      const client = await checkTransaction(service?.adapter?.clientOf(tx) ?? tx);
      const identity = await service?.identify();
      if (identity?.is === 'service') {
        for (const [subject, bundle] of bySubject(commands)) {
          const record = { ...wire.encodeStoredCommands(bundle), key: subject ? Buffer.from(subject) : null };
          const write = await addServiceCommands(client, { namespace, ...identity }, record, bundle.length);
          commits.note(write, bundle);
        }
        return;
      }
      for (const [urgent, alike] of byUrgency(commands, clock.now())) {
        for (const bundle of chunks(alike, BUNDLE_LIMIT, commandBytes)) {
          await addOutboxCommands(client, namespace, wire.encodeStoredCommands(bundle), urgent);
        }
      }
      commits.noteTimed();
    });
    writing.set(
      key,
      written.catch(() => {}),
    );
    return written;
  };
}

/** Bundles, in order. A command that cancels is alone in its row, where the service's handlers find it by its subject. */
function bySubject(commands: readonly Command[]): [string | undefined, readonly Command[]][] {
  if (commands.some(subjectOf)) return commands.map((command) => [subjectOf(command), [command]]);
  return [...chunks(commands, BUNDLE_LIMIT, commandBytes)].map((bundle) => [undefined, bundle]);
}

/**
 * Parts the commands that the relay must take first from those that can wait out a backlog. Only plain reminders are
 * parted, since their order decides nothing. A wrong clock here costs time under a backlog, and never a promise.
 */
function byUrgency(commands: readonly Command[], nowMs: number): Iterable<[boolean, readonly Command[]]> {
  if (commands.some(bearsOnMarks)) return [[true, commands]];
  const now = makePosition(Math.floor(nowMs), OUTBOX_PARTITION, 0, 0);
  // A resend must not overtake its first copy, so a command that can be resent is urgent if it ever will be.
  return groupBy(commands, (command) => isUrgent({ command, position: command.resendKey ? LAST_POSITION : now }));
}
