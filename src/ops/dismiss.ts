/** Ends the warnings that have no cause left to mend, because what they tell of has already happened. */
import { invalidInput } from '../core/errors.js';
import { printable, quote } from '../core/input/bad-input.js';
import type { Runtime } from '../runtime/context.js';
import { countUndismissed, dismissLetters } from '../store/admin/dismiss.js';
import { activeAlarms, clearAlarms } from '../store/admin/lag-flow.js';
import { dismissOwed, readOwed } from '../store/owed/owed.js';
import type { Sql } from '../store/pg/sql.js';
import { DISMISSIBLE, type Dismissible } from './lag/dismissals.js';

const LETTERS_PER_STEP = 10_000;

export interface Dismissal {
  what: Dismissible;
  kind: string | null;
  /** Of reminders, dead letters or alarms. */
  count: number;
  /** The owed kinds or the alarms, in words. At most the first few. */
  details: string[];
  executed: boolean;
}

type Dismisser = (db: Sql, kind: string | undefined, execute: boolean) => Promise<Pick<Dismissal, 'count' | 'details'>>;

const letters =
  (conflicts: boolean): Dismisser =>
  async (db, kind, execute) => {
    if (!execute) return { count: await countUndismissed(db, { conflicts, kind }), details: [] };
    let count = 0;
    for (let done = LETTERS_PER_STEP; done === LETTERS_PER_STEP; count += done) {
      done = await dismissLetters(db, { conflicts, kind }, LETTERS_PER_STEP);
    }
    return { count, details: [] };
  };

const DISMISSERS: Record<Dismissible, Dismisser> = {
  async owed(db, kind, execute) {
    const { kinds, total } = await readOwed(db, kind);
    if (execute) await dismissOwed(db, kind);
    return { count: total.reminders, details: kinds.map((each) => `${quote(each.kind)}: ${each.reminders}`) };
  },
  async alarms(db, kind, execute) {
    if (kind !== undefined) throw invalidInput('kind', 'kind does not go with alarms. Leave it out.');
    const alarms = await (execute ? clearAlarms(db) : activeAlarms(db));
    return { count: alarms.length, details: alarms.map((alarm) => `${alarm.kind}: ${printable(alarm.message, 500)}`) };
  },
  conflicts: letters(true),
  'dead-letters': letters(false),
};

/** Only what is there now: the same trouble warns again if it recurs. Without `execute`, nothing changes. */
export async function dismiss(
  { db }: Pick<Runtime, 'db'>,
  { what: asked, kind }: { what: string; kind?: string | undefined },
  execute: boolean,
): Promise<Dismissal> {
  const what = DISMISSIBLE.find((each) => each === asked);
  if (!what) throw invalidInput('what', `${quote(asked)} cannot be dismissed. Give one of ${DISMISSIBLE.join(', ')}.`);
  if (kind === '*') throw invalidInput('kind', 'kind must name one kind. Leave it out for all of them.');
  return { what, kind: kind ?? null, ...(await DISMISSERS[what](db, kind, execute)), executed: execute };
}
