/** The router's front reader stores marks and declarations, sends urgent reminders on, and passes over the rest. */
import { setImmediate } from 'node:timers/promises';
import { RipenError } from '../../core/errors.js';
import {
  bearsOnMarks,
  concernsFront,
  isUrgent,
  unnotedCopiesUntilMs,
  withoutSuperseded,
} from '../../core/flow/priority.js';
import { keepTrying, spaceOut, untilStopped } from '../../runtime/loops.js';
import { addUnfiled } from '../../store/flow/unfiled-marks.js';
import { readBackWatermark } from '../../store/flow/watermarks.js';
import type { ProcessorContext } from '../context.js';
import { type Chunk, CommandFeed, placeResends } from './command-feed.js';
import { hasReminders, planCommands, storeMarks, storeReminders } from './command-plan.js';
import { carryOut, isBehind, type Routing } from './routing.js';
import { frontShare } from './shares.js';
import { SHORTEST_TICK_MS } from './watermark.js';

// From this many in a chunk, copies of cancels by tag are a burst, and the back gives them their rows.
const BURST_TAG_MARKS = 100;
const BACK_POLL_MS = 100;

export function readFront(context: ProcessorContext, routing: Routing): Promise<void> {
  const front = new Front(context, routing);
  return untilStopped(context.signal, () => front.turn());
}

class Front {
  readonly #feed: CommandFeed;
  #backReachedMs = 0;

  constructor(
    private readonly context: ProcessorContext,
    private readonly routing: Routing,
  ) {
    this.#feed = new CommandFeed(context, frontShare);
  }

  async turn(): Promise<void> {
    const { clock, signal } = this.context;
    const { reader, watermark, gate } = this.routing;
    const batches = await reader.poll(signal);
    const startedAt = clock.now();
    for await (const chunk of this.#feed.chunks(batches)) {
      await gate.turn('ordinary', chunk.isFull || isBehind(batches), signal);
      const soonestDueAt = await this.#route(chunk);
      this.#feed.commit(chunk);
      watermark.applied(chunk, soonestDueAt);
      // Passing over waits for nothing, and would keep the other roles off the event loop.
      await setImmediate();
    }
    gate.idle('ordinary', isBehind(batches));
    // A trickle then travels in bundles too, which spares every later stage.
    if (!isBehind(batches)) await spaceOut(clock, startedAt, SHORTEST_TICK_MS, signal);
  }

  async #route(chunk: Chunk): Promise<number> {
    const { context } = this;
    const { db } = context;
    const routed = chunk.placed.filter((item) => bearsOnMarks(item.command) || isUrgent(item)).length;
    const placed = withoutSuperseded(chunk.placed).filter(concernsFront);
    const urgent = placed.filter(isUrgent);
    await this.#untilBackReaches(urgent.reduce((ms, item) => Math.max(ms, unnotedCopiesUntilMs(item)), 0));
    await keepTrying(context, 'look up resent commands', () => placeResends(db, placed));
    const taken = new Set(urgent);
    const plan = planCommands(context, 'router', { placed, dead: chunk.dead }, (item) => taken.has(item));
    const soonestDueAt = await carryOut(context, plan, async () => {
      const isBurst = plan.tagMarks.length >= BURST_TAG_MARKS;
      if (isBurst) await addUnfiled(db, plan.tagMarks);
      await storeMarks(db, isBurst ? { ...plan, tagMarks: [] } : plan);
      if (hasReminders(plan)) await db.transaction((tx) => storeReminders(tx, plan));
    });
    context.meter.count('routed', 'router', routed);
    return soonestDueAt;
  }

  /** Waits only when the back is at least a quarter of an hour behind. The back never waits for the front to get anywhere. */
  async #untilBackReaches(throughMs: number): Promise<void> {
    const { clock, db, signal } = this.context;
    while (this.#backReachedMs < throughMs) {
      this.#backReachedMs = await keepTrying(this.context, 'read the watermark', () => readBackWatermark(db));
      if (this.#backReachedMs >= throughMs) return;
      if (signal.aborted) throw new RipenError('closed', 'stopped before the back reader had caught up.');
      this.routing.gate.idle('ordinary');
      await clock.sleep(BACK_POLL_MS, signal);
    }
  }
}
