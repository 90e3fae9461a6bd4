/** Logs commands to Postgres, for `show` and `list`, and looks there for ids that are used twice. */
import { keepTrying, together, untilStopped } from '../runtime/loops.js';
import { gather, withReader } from '../runtime/reading.js';
import { addToCatalog } from '../store/flow/catalog.js';
import { watchForConflicts } from './conflicts.js';
import type { ProcessorContext } from './context.js';
import { GivingWay } from './giving-way.js';
import { CommandFeed } from './router/command-feed.js';
import { isBehind } from './router/routing.js';

const BUDGET_BYTES = 1 << 20;
const GATHER_MS = 100;

export function runCatalog(context: ProcessorContext): Promise<void> {
  return together(context.signal, [
    (signal) => logCommands({ ...context, signal }),
    (signal) => watchForConflicts({ ...context, signal }),
  ]);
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
        await keepTrying(context, 'write the catalog', () => db.transaction((tx) => addToCatalog(tx, chunk.placed)));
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
