/** Logs commands to Postgres, for `show` and `list`, and looks there for ids that are used twice. */
import { steadyMs } from '../core/flow/steps.js';
import { alignWait } from '../core/shared-wakeups.js';
import { catalogGoal } from '../runtime/catalog-goal.js';
import { keepRunning, keepTrying, together, untilStopped } from '../runtime/loops.js';
import { gather, withReader } from '../runtime/reading.js';
import { addToCatalog } from '../store/flow/catalog.js';
import { ASK_ERASURES } from '../store/flow/erasures.js';
import { databaseNow } from '../store/pg/sql.js';
import { advanceCatalogWatermark } from '../store/recovery/kafka-loss.js';
import { watchForConflicts } from './conflicts.js';
import type { ProcessorContext } from './context.js';
import { GivingWay } from './giving-way.js';
import { CommandFeed } from './router/command-feed.js';
import { isBehind } from './router/routing.js';

const BUDGET_BYTES = 1 << 20;
const GATHER_MS = 100;
const WATERMARK_EVERY_MS = 4800;
// A goal is given up after a minute, in case its topic has been replaced.
const GOAL_POLL_MS = 500;
const GOAL_POLLS = 120;

export function runCatalog(context: ProcessorContext): Promise<void> {
  return together(context.signal, [
    (signal) => logCommands({ ...context, signal }),
    (signal) => watchForConflicts({ ...context, signal }),
    (signal) => keepWatermark({ ...context, signal }),
  ]);
}

/** Stores how far the catalog is complete, so that a recovery can say what it lacks once `schedule` is gone. */
function keepWatermark(context: ProcessorContext): Promise<void> {
  const { clock, db, kafka, names, signal } = context;
  return keepRunning(context, "advance the catalog's watermark", async () => {
    const [topic] = await kafka.admin.describeTopics([names.schedule]);
    const throughMs = steadyMs(await databaseNow(db), clock) - 1;
    const isMet = await catalogGoal(context);
    for (let polls = 0; polls < GOAL_POLLS && !signal.aborted; polls++) {
      if (topic && (await isMet())) {
        await advanceCatalogWatermark(db, { throughMs, nowMs: clock.now() }, topic);
        break;
      }
      await clock.sleep(GOAL_POLL_MS, signal);
    }
    await clock.sleep(alignWait(clock, WATERMARK_EVERY_MS), signal);
  });
}

function logCommands(context: ProcessorContext): Promise<void> {
  const { clock, db, meter, names, signal } = context;
  const feed = new CommandFeed(context);
  const givingWay = new GivingWay(context);
  const options = { groupId: names.catalogGroup, topics: [names.schedule], budgetBytes: BUDGET_BYTES };
  return withReader(context, options, (reader) =>
    untilStopped(signal, async () => {
      const batches = await reader.poll(signal);
      let hasBacklog = isBehind(batches);
      for await (const chunk of feed.chunks(batches)) {
        const startedAt = clock.now();
        await keepTrying(context, 'write the catalog', () =>
          db.transaction((tx) => addToCatalog(tx, chunk.placed), { firstQueries: [ASK_ERASURES] }),
        );
        feed.commit(chunk);
        meter.count('catalogued', 'catalog', chunk.placed.length);
        if (signal.aborted) return;
        hasBacklog ||= chunk.isFull;
        if (hasBacklog) await givingWay.after(clock.now() - startedAt);
      }
      if (!hasBacklog) await gather(context, reader, GATHER_MS);
    }),
  );
}
