/** Why a group has no record yet of a reminder that has fired. The dashboard bundles this file, so it imports nothing. */

/**
 * `deferred`: read, and waiting for its kind or key to have room. `behind-earlier`: read, and waiting for an earlier
 * delivery under the id to end. `unread-or-deferred`: the group has deferred too many to search them all.
 */
export type Whereabouts = 'unread' | 'deferred' | 'unread-or-deferred' | 'behind-earlier';

export interface AwaitingGroup {
  group: string;
  where: Whereabouts;
  /** Whether one of its consumers is alive. */
  running: boolean;
  /** Whether the group is paused, or this kind in it. */
  paused: boolean;
  /** Whether the group first ran after the reminder fired. If it began at the latest record, it never reads this one. */
  joinedLater: boolean;
}

/** A group that has a handler for a kind, and does not only observe. */
export interface Listener extends Pick<AwaitingGroup, 'group' | 'running' | 'paused'> {
  createdMs: number;
  /** When it gained the kind, or 0 if it has had it from its start. */
  gainedMs: number;
}

/** A reminder that fired while no group had its kind. */
export interface Owed {
  /** `unhandled`: it waits for a handler. `coming`: a group has gained the kind. `dismissed`: an operator gave it up. */
  status: 'unhandled' | 'coming' | 'dismissed';
  /** The groups that have the kind, and whose `from` said to start after it. */
  declinedBy: string[];
}

const OWED: Record<Owed['status'], string> = {
  unhandled: 'It is owed: no group had a handler for its kind when it fired. A group that gains one gets it.',
  coming: 'It is owed: a group has gained a handler for its kind, and is about to get it.',
  dismissed: 'It was owed, since no group had a handler for its kind, and an operator dismissed it.',
};

export const owedWords = ({ status }: Owed): string => OWED[status];

const WHERE: Record<Whereabouts, string> = {
  unread: 'not read yet',
  deferred: 'deferred, behind others of its kind or key',
  'unread-or-deferred': 'not read yet, or deferred among too many to search',
  'behind-earlier': 'deferred until an earlier delivery under this id ends',
};

/** Where it is, and then a sentence for each reason, without its full stop. */
export function awaitingWords({ where, running, paused, joinedLater }: AwaitingGroup): [string, ...string[]] {
  const reasons = [
    paused && 'The group, or this kind in it, is paused',
    !running && 'None of its consumers is running',
    joinedLater && where === 'unread' && 'It joined later, and gets this only if it began at the oldest record',
  ];
  return [WHERE[where], ...reasons.filter((reason) => reason !== false)];
}
