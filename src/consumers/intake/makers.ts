/** Who makes a lane's first attempts: this process's own handlers, or the workers of a pull group. */
import { stillWaiting } from '../attempts/checks.js';
import { checkPayload } from '../attempts/due-reminder.js';
import { tryKeys } from '../attempts/keys.js';
import type { ConsumerContext } from '../context.js';
import { commitOutcomes } from '../outcomes/commit.js';
import type { LedgerWriter } from '../outcomes/ledger-writer.js';
import { isWaiting, type Work } from '../outcomes/work.js';
import type { Leases } from '../queue/leases.js';
import type { Route } from '../routes.js';
import { FirstAttempts } from './first-attempts.js';

/** The works of a slice that are recorded together. */
export interface Part {
  works: readonly Work[];
  /** Of all their handlers. Unset if they go to the queue with no attempt. */
  mode: Route['mode'] | undefined;
  writer: LedgerWriter;
  deadlineMs: number;
}

export interface Makers {
  /** Whether so many of the handler's reminders would be begun within the time. */
  wouldBegin(context: ConsumerContext, route: Route, count: number, withinMs: number): boolean;
  /** Makes the attempts, and resolves when all of the part is in Postgres. */
  make(context: ConsumerContext, part: Part): Promise<void>;
}

/** Writes the works as they stand, with the effects of those that are to be handled in the transaction. */
export async function recordPart(context: ConsumerContext, { works, writer, deadlineMs }: Part): Promise<void> {
  await tryKeys(context, works);
  await commitOutcomes(context, works, writer.write, deadlineMs);
}

export class OwnHandlers implements Makers {
  /** `leases` takes over the calls that outlast their deadline. */
  constructor(private readonly leases: Leases) {}

  wouldBegin({ group }: ConsumerContext, route: Route, count: number, withinMs: number): boolean {
    return !route.turns && group.room(route, route.name, withinMs) >= count;
  }

  async make(context: ConsumerContext, part: Part): Promise<void> {
    const { works, writer, deadlineMs } = part;
    const waiting = works.filter(isWaiting);
    if (part.mode !== 'run') {
      for (const work of await fitting(context, waiting, deadlineMs)) work.handleInTransaction();
      return recordPart(context, part);
    }
    const checked = stillWaiting(context, waiting).then((left) => fitting(context, left, deadlineMs));
    const [fresh, ready] = await Promise.all([writer.newAmong(waiting, checked), checked]);
    const attempts = new FirstAttempts(context, this.leases);
    await attempts.make(fresh.size === waiting.length ? ready : ready.filter((work) => fresh.has(work)), deadlineMs);
    await recordPart(context, part).finally(() => attempts.handOver(works));
  }
}

/** Those whose payloads fit their schemas. One that is slow to answer is asked again from the queue, where nobody waits. */
async function fitting(context: ConsumerContext, works: Work[], deadlineMs: number): Promise<Work[]> {
  if (!works.some(({ route }) => route?.handler.schema)) return works;
  const check = (work: Work) => checkPayload(context, work.route as Route, work, deadlineMs / 2);
  const passed = await Promise.all(works.map(check));
  return works.filter((_, index) => passed[index]);
}
