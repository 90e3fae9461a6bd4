/** The router's back reader takes what can wait: bulk and distant reminders, dead letters, and freeing cancelled rows. */
import { setImmediate } from 'node:timers/promises';
import { keepsFirst } from '../../core/flow/keep-first.js';
import { positionMs, positionPartition } from '../../core/flow/position.js';
import { alwaysConcernsBack, bearsOnMarks, isUrgent, withoutSuperseded } from '../../core/flow/priority.js';
import { keepTrying, untilStopped } from '../../runtime/loops.js';
import { gather } from '../../runtime/reading.js';
import { addToCatalog } from '../../store/flow/catalog.js';
import { addTagMarks, deleteStoppedBy } from '../../store/flow/marks.js';
import { hasFrontReached } from '../../store/flow/watermarks.js';
import type { ProcessorContext } from '../context.js';
import { type Chunk, CommandFeed, placeResends } from './command-feed.js';
import { hasReminders, planCommands, storeMarks, storeReminders } from './command-plan.js';
import { carryOut, isBehind, type Routing } from './routing.js';
import { backShare } from './shares.js';

const GATHER_MS = 100;
// Fewer commands than this in a turn are a trickle.
const BURST_COMMANDS = 1000;

export function readBack(context: ProcessorContext, { reader, watermark, gate }: Routing): Promise<void> {
  const { signal } = context;
  const feed = new CommandFeed(context, backShare);
  return untilStopped(signal, async () => {
    const batches = await reader.poll(signal);
    let commands = 0;
    for await (const chunk of feed.chunks(batches)) {
      if (chunk.placed.length > 0 && !signal.aborted) await gate.turn('bulk', false, signal);
      const soonestDueAt = await route(context, chunk);
      feed.commit(chunk);
      watermark.applied(chunk, soonestDueAt);
      commands += chunk.placed.length;
      await setImmediate();
    }
    if (commands < BURST_COMMANDS && !isBehind(batches)) await gather(context, reader, GATHER_MS);
  });
}

async function route(context: ProcessorContext, chunk: Chunk): Promise<number> {
  const { db } = context;
  const placed = withoutSuperseded(chunk.placed).filter((item) => alwaysConcernsBack(item.command) || !isUrgent(item));
  const leftToFront = new Set(placed.filter(isUrgent));
  const arrivals = placed
    .filter(({ command }) => bearsOnMarks(command))
    .map(({ position }) => ({ partition: positionPartition(position), throughMs: positionMs(position) }));
  await keepTrying(context, 'look up resent commands', () => placeResends(db, placed));
  const plan = planCommands(context, 'router', { placed, dead: chunk.dead }, (item) => !leftToFront.has(item));
  const keepingFirst = placed.filter(({ command }) => keepsFirst(command));
  const soonestDueAt = await carryOut(context, plan, async () => {
    if (arrivals.length > 0 && !(await hasFrontReached(db, arrivals))) await storeMarks(db, plan);
    // The front may have left these unfiled.
    else await addTagMarks(db, plan.tagMarks);
    await deleteStoppedBy(db, plan.idMarks);
    // For release: see release/keeping-first.ts.
    if (keepingFirst.length > 0) await db.transaction((tx) => addToCatalog(tx, keepingFirst));
    if (hasReminders(plan)) await db.transaction((tx) => storeReminders(tx, plan));
  });
  context.meter.count(
    'routed',
    'router',
    placed.filter((item) => !bearsOnMarks(item.command) && !leftToFront.has(item)).length,
  );
  return soonestDueAt;
}
