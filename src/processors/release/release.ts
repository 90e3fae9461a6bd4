/**
 * Release holds the last few seconds of each reminder in memory, and is the one place that decides between fired
 * and cancelled. The local clock only says when to ask: Postgres's answer says what is due.
 */
import { steadyMs } from '../../core/flow/steps.js';
import { type Entry, LANES, type Lane, type Reminder } from '../../core/model.js';
import type { Reader } from '../../kafka/types.js';
import { LaneGate } from '../../runtime/lane-gate.js';
import { keepRunning, keepTrying, spaceOut, together, untilStopped } from '../../runtime/loops.js';
import { decoded, withReader } from '../../runtime/reading.js';
import { Wakeup } from '../../runtime/wakeup.js';
import type { DeadLetter } from '../../store/delivery/dead-letters.js';
import { forgetUses } from '../../store/flow/first-uses.js';
import { addCancelledAtRelease, MarksReader, touchMarks } from '../../store/flow/marks.js';
import { addSkips } from '../../store/flow/series.js';
import { readAppliedWatermark } from '../../store/flow/watermarks.js';
import { Unreadable } from '../../wire/types.js';
import type { ProcessorContext } from '../context.js';
import { openBundles, writeDeadLetters } from '../tiers/bundles.js';
import { forward } from '../tiers/forward.js';
import { returnWatched } from '../watcher/at-release.js';
import { Decided } from './decided.js';
import { decide, movesOf, unreadableEntry } from './decision.js';
import { readGap } from './gaps.js';
import { Objections } from './objections.js';
import { type Queued, ReleaseQueue } from './queue.js';
import { type Outgoing, ReadySender } from './ready.js';
import { putInOrder } from './same-due.js';
import { runSequencer } from './sequencer.js';

const FETCH_BUDGET_BYTES = 2 << 20;
// `delay.final` is not in the order of due times, so the queue must hold all of the next 4 s, or reminders are late.
// This is room for about 60,000 small ones a second.
const QUEUE_BUDGET_BYTES = 64 << 20;
// A larger batch would outlive two collections of new objects, and then cost more there than it saves in round trips.
const BATCH = { count: 1500, bytes: 2 << 20 };
// Further from due than anything that a tier sends here.
const STRAY_MS = 8000;
const BLOCKED_POLL_MS = { first: 5, longest: 100 };
// Reminders are decided between the half of this and all of it before they are due, so that many share the reading.
const AHEAD_MS = 50;
// A turn costs release, the broker and every group a few round trips, whatever its size. More turns than this take
// so much processor time that reminders arrive later, not sooner.
const SHORTEST_TURN_MS = 2;
const FULL_POLL_MS = 100;
const UNTIL_RUNG_MS = 60_000;

export function runRelease(context: ProcessorContext): Promise<void> {
  const gate = new LaneGate(context.clock);
  const runLane = (lane: Lane) => (signal: AbortSignal) => {
    const { names } = context;
    const options = { groupId: names.releaseGroup(lane), topics: [names.final(lane)], budgetBytes: FETCH_BUDGET_BYTES };
    return withReader(context, options, (reader) => {
      const release = new Release(context, lane, gate);
      return together(signal, [
        (signal) => untilStopped(signal, () => release.takeIn({ ...context, signal }, reader)),
        (signal) => untilStopped(signal, () => release.decideNext({ ...context, signal })),
        (signal) => untilStopped(signal, () => release.sendDue({ ...context, signal })),
        (signal) => release.catchUp({ ...context, signal }),
      ]).finally(() => release.sent());
    });
  };
  return together(context.signal, [
    ...LANES.map(runLane),
    (signal) => runSequencer({ ...context, signal }),
    (signal) => returnWatched({ ...context, signal }),
  ]);
}

class Release {
  readonly #queue: ReleaseQueue;
  readonly #marks: MarksReader;
  readonly #objections: Objections;
  readonly #decided = new Decided<Outgoing>();
  readonly #ready: ReadySender;
  readonly #arrived: Wakeup;
  readonly #gapMoved: Wakeup;
  readonly #room: Wakeup;
  /** Rung when `#decided` has grown, and when it has shrunk. */
  readonly #added: Wakeup;
  readonly #taken: Wakeup;
  #blockedPollMs = BLOCKED_POLL_MS.first;

  constructor(
    context: ProcessorContext,
    private readonly lane: Lane,
    private readonly gate: LaneGate,
  ) {
    this.#marks = new MarksReader(context.db);
    this.#objections = new Objections(context);
    this.#added = new Wakeup(context.clock);
    this.#taken = new Wakeup(context.clock);
    this.#arrived = new Wakeup(context.clock);
    this.#room = new Wakeup(context.clock);
    this.#gapMoved = new Wakeup(context.clock);
    this.#queue = new ReleaseQueue(() => this.#gapMoved.ring());
    this.#ready = new ReadySender(context.names.ready(lane), this.#queue, () => this.#room.ring());
  }

  async takeIn(context: ProcessorContext, reader: Reader): Promise<void> {
    for (const batch of await reader.poll(context.signal)) {
      while (this.#queue.bytes > QUEUE_BUDGET_BYTES * (context.load?.share ?? 1)) {
        if (context.signal.aborted) return;
        if (!this.#ready.evictStalled(context.clock.now())) await this.#room.sleep(FULL_POLL_MS, context.signal);
      }
      // The room is for what is not yet due. A backlog that filled it would only grow old there, and be dear to collect.
      while (this.#queue.backlog > BATCH.count && !context.signal.aborted)
        await this.#room.sleep(FULL_POLL_MS, context.signal);
      const near: Entry[] = [];
      const strays: Entry[] = [];
      const bundles = await openBundles(context, 'release', batch.claim, batch.records);
      const strayAfter = context.clock.now() + STRAY_MS;
      for (const { entries } of bundles)
        for (const entry of entries) (entry.dueAt > strayAfter ? strays : near).push(entry);
      if (strays.length > 0) await forward(context, [{ lane: this.lane, entries: strays }]);
      this.#queue.add(batch, near, context.clock.now());
      this.#arrived.ring();
    }
  }

  async decideNext(context: ProcessorContext): Promise<void> {
    const { clock, db, meter, signal } = context;
    if (this.#decided.size >= BATCH.count) return this.#taken.sleep(UNTIL_RUNG_MS, signal);
    const startedAt = clock.now();
    const due = this.#nextTurnAt <= startedAt ? this.#queue.take(startedAt + AHEAD_MS, BATCH) : [];
    if (due.length === 0) return this.#wait(context);
    this.#room.ring();
    await this.gate.turn(this.lane, due.length === BATCH.count, signal);

    const { entries, reminders } = await this.#decode(context, due);
    const askedAt = performance.now();
    const view = await keepTrying(context, 'read the marks', () => this.#marks.read(reminders));
    const heardAt = performance.now();
    view.nowMs = steadyMs(view.nowMs, clock);
    const answeredMs = steadyMs(view.answeredUs / 1000, clock);
    const objections = await keepTrying(context, 'look for other uses of the ids', () =>
      this.#objections.to(db, reminders, view),
    );
    const moves = await keepTrying(context, 'read the moves', () => movesOf(db, reminders, view));
    const decision = decide(
      this.#queue,
      { entries, reminders, objections, moves },
      view,
      context.ladder.current().horizonMs,
      AHEAD_MS,
    );
    await writeDeadLetters(context, 'release', decision.dead);
    await keepTrying(context, 'record what release decided', async () => {
      await addCancelledAtRelease(db, decision.cancelledLate);
      await forgetUses(db, decision.notFirst);
      await addSkips(db, decision.missed);
      await touchMarks(db, decision.oldGenerations);
    });
    putInOrder(decision.fired);
    const outgoing = await this.#ready.prepare(context, decision.fired);
    this.#decided.add(outgoing, { nowMs: answeredMs, askedAt, heardAt });
    this.#added.ring();

    for (const item of decision.dropped) this.#queue.done(item);
    this.#queue.unblock(view.watermarkMs);
    meter.count('cancelled', 'release', decision.cancelled);
    meter.count('missed', 'release', decision.missed.length);
    if (decision.fired.length + decision.dropped.length > 0) {
      this.#blockedPollMs = BLOCKED_POLL_MS.first;
      this.#room.ring();
    }
    await spaceOut(clock, startedAt, SHORTEST_TURN_MS, signal);
  }

  async sendDue(context: ProcessorContext): Promise<void> {
    const { clock, signal } = context;
    const startedAt = clock.now();
    const fired = this.#decided.take(performance.now());
    if (fired.length === 0)
      return this.#added.sleep(Math.min(this.#decided.nextAt - performance.now(), UNTIL_RUNG_MS), signal);
    this.#taken.ring();
    await this.#ready.send(context, fired);
    await spaceOut(clock, startedAt, SHORTEST_TURN_MS, signal);
  }

  catchUp(context: ProcessorContext): Promise<void> {
    return keepRunning(context, `read ${context.names.final(this.lane)} again`, async () => {
      const gap = this.#queue.nextGap();
      if (!gap) return this.#gapMoved.sleep(UNTIL_RUNG_MS, context.signal);
      const { entries, nextOffset } = await readGap(context, gap);
      this.#queue.refill(gap, entries, nextOffset);
      this.#arrived.ring();
    });
  }

  /** Resolves when what has fired is on `ready`, or was given up because release is stopping. */
  sent(): Promise<void> {
    return this.#ready.settled();
  }

  async #decode(context: ProcessorContext, due: Queued[]): Promise<{ entries: Queued[]; reminders: Reminder[] }> {
    const bodies = due.map((item) => item.body);
    const results = await decoded(context, context.names.final(this.lane), () => context.wire.decodeReminders(bodies));
    const entries: Queued[] = [];
    const reminders: Reminder[] = [];
    const bad: { item: Queued; letter: DeadLetter }[] = [];
    results.forEach((result, index) => {
      const item = due[index] as Queued;
      if (result instanceof Unreadable) bad.push({ item, letter: unreadableEntry(item, result.reason) });
      else {
        entries.push(item);
        reminders.push(result);
      }
    });
    await writeDeadLetters(
      context,
      'release',
      bad.map(({ letter }) => letter),
    );
    for (const { item } of bad) this.#queue.done(item);
    return { entries, reminders };
  }

  get #nextTurnAt(): number {
    return this.#queue.nextDueAt - AHEAD_MS / 2;
  }

  async #wait(context: ProcessorContext): Promise<void> {
    this.gate.idle(this.lane);
    this.#room.ring();
    const pollMs = this.#queue.isBlocked ? this.#blockedPollMs : UNTIL_RUNG_MS;
    await this.#arrived.sleep(Math.min(this.#nextTurnAt - context.clock.now(), pollMs), context.signal);
    if (!this.#queue.isBlocked || this.#nextTurnAt <= context.clock.now()) return;
    this.#blockedPollMs = Math.min(this.#blockedPollMs * 1.5, BLOCKED_POLL_MS.longest);
    this.#queue.unblock(await keepTrying(context, 'read the watermark', () => readAppliedWatermark(context.db)));
  }
}
