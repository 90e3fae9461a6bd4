/**
 * A consumer's periodic duties: calling `onDead` for new dead letters, sweeping what waits in Postgres, pruning
 * a service's inbox, and recording that the group is alive.
 */

import { messageOf } from '../../core/errors.js';
import { alignWait } from '../../core/shared-wakeups.js';
import { keepRunning, together } from '../../runtime/loops.js';
import { clearDeadNotice, type DeadNotice, leaseDeadNotices } from '../../store/delivery/dead-letters.js';
import { touchGroup } from '../../store/delivery/groups.js';
import { leaseEnd } from '../../store/delivery/pending.js';
import { loadFailures } from '../../store/pg/columns.js';
import { Unreadable } from '../../wire/types.js';
import { tellDead } from '../attempts/outside.js';
import type { ConsumerContext } from '../context.js';
import { pruneInbox } from '../outcomes/inbox.js';
import type { Deferrals } from '../queue/deferred.js';
import { Sweep } from '../queue/sweep.js';
import { ANY_KIND } from '../routes.js';
import { watchService } from './service-watch.js';

const TICK_MS = { busy: 1000, idle: 1600 };
const TOUCH_EVERY_MS = 5000;
const NOTICES_AT_ONCE = 20;

export async function runUpkeep(context: ConsumerContext, deferrals: Deferrals): Promise<void> {
  const { clock, db, group } = context;
  const sweep = new Sweep(context, deferrals);
  let touchedAt = 0;
  const loops = [
    (signal: AbortSignal) =>
      keepRunning({ ...context, signal }, 'tend the group', async () => {
        if (clock.now() - touchedAt >= TOUCH_EVERY_MS) {
          await touchGroup(db, group.settings.groupNo);
          touchedAt = clock.now();
        }
        await group.flushTallies();
        await clock.sleep((await sweep.step()) ? TICK_MS.busy : alignWait(clock, TICK_MS.idle), signal);
      }),
  ];
  const { home } = group.settings;
  if (home)
    loops.push(
      ...[pruneInbox, watchService].map((loop) => (signal: AbortSignal) => loop({ ...context, signal }, home)),
    );
  const listeners = [...group.settings.routes.byName.values()].filter((route) => route.handler.onDead);
  if (listeners.length > 0) {
    const { groupNo, leaseMs } = group.settings;
    const kinds = listeners.some(({ name }) => name === ANY_KIND) ? null : listeners.map(({ name }) => name);
    loops.push((signal) =>
      keepRunning({ ...context, signal }, 'call onDead', async () => {
        const notices = await leaseDeadNotices(db, {
          groupNo,
          kinds,
          limit: NOTICES_AT_ONCE,
          untilMs: leaseEnd(clock, leaseMs),
        });
        await Promise.all(notices.map((notice) => notify(context, notice)));
        if (notices.length < NOTICES_AT_ONCE) await clock.sleep(TICK_MS.busy, signal);
      }),
    );
  }
  await together(context.signal, loops);
}

/** An `onDead` that fails is called again once its lease has run out. */
async function notify(context: ConsumerContext, notice: DeadNotice): Promise<void> {
  const { db, group, log, wire } = context;
  const route = group.routeFor(notice.kind);
  const [delivery] = await wire.decodeDeliveries([notice.value]);
  if (!route?.handler.onDead || !delivery || delivery instanceof Unreadable) return;
  try {
    const dead = { ...notice, delivery, failures: loadFailures(notice.failures) };
    await tellDead(context, route, dead, group.settings.leaseMs);
  } catch (error) {
    log.warn(
      { id: delivery.id, kind: delivery.kind, error: messageOf(error) },
      'onDead failed, and will be called again',
    );
    return;
  }
  await clearDeadNotice(db, notice.deadNo);
}
