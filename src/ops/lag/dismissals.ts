/** What an operator may dismiss, and what follows from it. Pure, so that the dashboard can say the same. */

export const DISMISSALS = {
  owed: {
    noun: 'owed reminder',
    effect: 'A group that gains their kind does not get them, and clean-up may delete them.',
  },
  conflicts: { noun: 'conflict', effect: 'They are not delivered, and stay among the dead letters.' },
  'dead-letters': { noun: 'dead letter', effect: 'They are kept, and can still be redriven.' },
  alarms: { noun: 'alarm', effect: 'One whose cause remains is soon raised again.' },
} as const;

export type Dismissible = keyof typeof DISMISSALS;

export const DISMISSIBLE = Object.keys(DISMISSALS) as [Dismissible, ...Dismissible[]];
