/** Logs commands to Postgres, for `show` and `list`. Delivery never depends on it, so it yields in a burst. */
import { keepTrying, untilStopped } from '../runtime/loops.js';
import { gather, withReader } from '../runtime/reading.js';
import { addToCatalog } from '../store/flow/catalog.js';
import type { ProcessorContext } from './context.js';
import { CommandFeed } from './router/command-feed.js';
import { isBehind } from './router/routing.js';
import { SAMPLE_EVERY_MS, Traffic } from './traffic.js';

const BUDGET_BYTES = 1 << 20;
const GATHER_MS = 100;
// In a burst it rests this many times as long as it worked, so it still moves, whatever the load.
const REST_PER_WORK = { manyCommands: 40, largePayloads: 3 };
const LONGEST_REST_MS = 5000;

export function runCatalog(context: ProcessorContext): Promise<void> {
  const { clock, db, meter, names, signal } = context;
  const feed = new CommandFeed(context);
  const traffic = new Traffic(context);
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
        if (!hasBacklog) continue;
        const restPerWork = chunk.isFull ? REST_PER_WORK.manyCommands : REST_PER_WORK.largePayloads;
        const restUntil = clock.now() + Math.min((clock.now() - startedAt) * restPerWork, LONGEST_REST_MS);
        while (!signal.aborted && clock.now() < restUntil && (await traffic.isBurst())) {
          await clock.sleep(Math.min(restUntil - clock.now(), SAMPLE_EVERY_MS), signal);
        }
      }
      if (!hasBacklog) await gather(context, reader, GATHER_MS);
    }),
  );
}
