/** The relay gives commands from callers' transactions their positions, and sends the outbox to the tiers. */

import { OUTBOX_PARTITION } from '../core/flow/position.js';
import { LANES } from '../core/model.js';
import { alignWait } from '../core/shared-wakeups.js';
import { keepRunning, spaceOut, together } from '../runtime/loops.js';
import { reportDead } from '../runtime/reading.js';
import { Wakeup } from '../runtime/wakeup.js';
import { addToCatalog } from '../store/flow/catalog.js';
import { addToOutbox, takeFromOutbox } from '../store/flow/outbox.js';
import {
  advanceBack,
  advanceFront,
  type OutboxCommand,
  takeOtherCommands,
  takeUrgentCommands,
} from '../store/flow/outbox-commands.js';
import type { Transaction } from '../store/pg/sql.js';
import type { ProcessorContext } from './context.js';
import { type Commands, placeRecord, placeResends } from './router/command-feed.js';
import { planCommands, storePlan } from './router/command-plan.js';
import { IDLE_TICK_MS, SHORTEST_TICK_MS } from './router/watermark.js';
import { forwardOnce } from './tiers/forward.js';

const REMINDER_ROWS = 4000;
const BUSY_TICK_MS = 50;
const BUSY_FOR_MS = 5000;
const UNTIL_RUNG_MS = 60_000;

/** Three loops, so that the watermark which release follows waits neither for a backlog of other commands nor for Kafka. */
export function runRelay(context: ProcessorContext): Promise<void> {
  const { clock, db, wake } = context;
  const frontMoved = new Wakeup(clock);
  let busyAt = 0;
  return together(context.signal, [
    (signal) =>
      keepRunning({ ...context, signal }, "read the outbox's urgent commands", async () => {
        const startedAt = clock.now();
        const found = await advanceFront(db, clock.now());
        frontMoved.ring();
        if (found.reminders) wake.relay.ring();
        if (found.commands && (await admit(context, takeUrgentCommands))) {
          busyAt = clock.now();
          wake.routerTick.ring();
          return;
        }
        const isBusy = startedAt - busyAt < BUSY_FOR_MS;
        await wake.relayTick.sleep(isBusy ? BUSY_TICK_MS : alignWait(clock, IDLE_TICK_MS), signal);
        await spaceOut(clock, startedAt, SHORTEST_TICK_MS, signal);
      }),
    (signal) =>
      keepRunning({ ...context, signal }, "read the outbox's other commands", async () => {
        const startedAt = clock.now();
        if ((await advanceBack(db)) && (await admit(context, takeOtherCommands))) return;
        await frontMoved.sleep(UNTIL_RUNG_MS, signal);
        await spaceOut(clock, startedAt, BUSY_TICK_MS, signal);
      }),
    (signal) =>
      keepRunning({ ...context, signal }, 'relay the outbox', async () => {
        const sent = await db.transaction((tx) => send(context, tx));
        context.meter.count('relayed', 'relay', sent);
        if (sent === 0) await wake.relay.sleep(UNTIL_RUNG_MS, signal);
      }),
  ]);
}

/** Applies one batch of commands, and returns whether there was one. */
async function admit(context: ProcessorContext, take: typeof takeUrgentCommands): Promise<boolean> {
  const plan = await context.db.transaction(async (tx) => apply(context, tx, await take(tx, context.clock.now())));
  if (!plan) return false;
  reportDead(context, 'relay', plan.dead);
  if (plan.near.length > 0) context.wake.relay.ring();
  return true;
}

async function apply(context: ProcessorContext, tx: Transaction, rows: readonly OutboxCommand[]) {
  if (rows.length === 0) return undefined;
  const commands: Commands = { placed: [], dead: [] };
  for (const row of rows) {
    const place = {
      stage: 'relay',
      source: `outbox/${row.seq}`,
      atMs: row.atMs,
      partition: OUTBOX_PARTITION,
      offset: row.seq,
    };
    if (row.flaw)
      commands.dead.push({ source: place.source, stage: 'relay', reason: 'refused', error: row.flaw, record: row });
    else await placeRecord(context.wire, row, place, commands);
  }
  await placeResends(tx, commands.placed);
  const plan = planCommands(context, 'relay', commands);
  await storePlan(tx, plan);
  await addToOutbox(tx, plan.near);
  await addToCatalog(tx, commands.placed);
  return plan;
}

/** The rows are deleted in the transaction that waits for Kafka, so a crash sends them again. */
async function send(context: ProcessorContext, tx: Transaction): Promise<number> {
  // The ordinary lane goes first, but a steady trickle of it must not starve the bulk lane.
  let sent = 0;
  for (const lane of LANES) {
    const entries = await takeFromOutbox(tx, lane, REMINDER_ROWS - sent);
    await forwardOnce(context, [{ lane, entries }]);
    sent += entries.length;
  }
  return sent;
}
