/**
 * A watcher reads a user's topics, and sends the commands that its functions make of each event, as any producer would.
 * It commits an offset only when Kafka has them. After a crash they are sent again with the same positions, which changes
 * nothing: see `core/flow/watching.ts`. `watermark.ts` says how its reminders are kept from firing while it is behind.
 */

import { setImmediate } from 'node:timers/promises';
import { makePosition, positionMs, positionPartition } from '../../core/flow/position.js';
import { type EventPlace, EventTimes } from '../../core/flow/watching.js';
import { eventOf, type Reaction, react } from '../../core/input/event.js';
import type { WatchFunction, WatchSettings } from '../../core/input/watch.js';
import type { Command, RawRecord } from '../../core/model.js';
import type { Names } from '../../core/names.js';
import type { Batch, Claim, Loss, Reader, TopicPartition } from '../../kafka/types.js';
import { requireBinding } from '../../runtime/binding.js';
import type { Running, Runtime } from '../../runtime/context.js';
import { keepRunning, keepTrying, spaceOut, together, untilStopped } from '../../runtime/loops.js';
import { reportDead, requireCurrent } from '../../runtime/reading.js';
import { addDeadLetters, type DeadLetter } from '../../store/delivery/dead-letters.js';
import { raiseAlarm } from '../../store/installation/alarms.js';
import { endRedrive, eventSource, readRedriven, WATCHER_STAGE } from '../../store/watchers/letters.js';
import { readSources } from '../../store/watchers/watched.js';
import { type EventValues, NewSchema } from '../../wire/registry/values.js';
import { Unreadable } from '../../wire/types.js';
import { Sources } from './sources.js';
import { WatcherWatermark } from './watermark.js';

const FETCH_BUDGET_BYTES = 4 << 20;
const TICK_MS = 200;
const UPKEEP_MS = 1000;
const SENT_AT_ONCE = 10_000;
const REDRIVEN_AT_ONCE = 50;

export interface WatcherParts {
  values: EventValues;
  send(commands: readonly Command[]): Promise<void>;
}

/** Among the consumers' groups, so that a consumer's rights are enough. No consumer group's name has a colon. */
export function watcherGroup(names: Names, name: string): string {
  return names.consumerGroup(`watch:${name}`, 'ordinary');
}

/** Records the watcher and where it starts, and returns the function that runs it until a signal. */
export async function joinWatcher(rt: Runtime, settings: WatchSettings, parts: WatcherParts) {
  await requireBinding(rt);
  const sources = new Sources(rt, settings);
  await sources.refresh();
  return (signal: AbortSignal): Promise<void> =>
    keepRunning({ ...rt, signal }, `run watcher ${settings.name}`, () =>
      new Watching(rt, settings, parts, sources).run(signal),
    );
}

class Watching {
  readonly #watermark: WatcherWatermark;
  readonly #times = new WeakMap<Claim, EventTimes>();

  constructor(
    private readonly rt: Runtime,
    private readonly settings: WatchSettings,
    private readonly parts: WatcherParts,
    private readonly sources: Sources,
  ) {
    this.#watermark = new WatcherWatermark(rt, sources);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { rt } = this;
    const { name, functions } = this.settings;
    const reader = rt.kafka.reader({
      groupId: watcherGroup(rt.names, name),
      topics: [...functions.keys()],
      budgetBytes: FETCH_BUDGET_BYTES,
      requireCurrent: () => requireCurrent(rt),
      beforeReading: async () => {
        await requireCurrent(rt);
        await this.sources.refresh();
      },
      fallbackOffsets: () => readSources(rt.db, name),
      onLoss: (loss) => this.#reportLoss(loss, 'were deleted before it read them'),
      onTruncation: (loss) => this.#reportLoss(loss, 'were lost by Kafka, as after an unclean election'),
    });
    const every = (ms: number, what: string, step: (running: Running) => Promise<void>) => (signal: AbortSignal) =>
      keepRunning({ ...rt, signal }, `${what} of watcher ${name}`, async () => {
        const startedAt = rt.clock.now();
        await step({ ...rt, signal });
        await spaceOut(rt.clock, startedAt, ms, signal);
      });
    await together(signal, [
      (signal) => untilStopped(signal, () => this.#read({ ...rt, signal }, reader)),
      every(TICK_MS, 'advance the watermark', () => this.#watermark.tick(reader)),
      every(UPKEEP_MS, 'report on the topics', () => this.sources.declare()),
      every(UPKEEP_MS, 'redrive the dead letters', (running) => this.#redrive(running)),
    ]).finally(() => reader.stop());
  }

  async #read(running: Running, reader: Reader): Promise<void> {
    const unsent: Unsent = { commands: [], dead: [], read: new Map() };
    for (const batch of await reader.poll(running.signal)) await this.#take(running, batch, unsent);
    await this.#send(running, unsent);
  }

  async #take(running: Running, { claim, records, from, nextOffset }: Batch, unsent: Unsent): Promise<void> {
    const call = this.settings.functions.get(claim.topic);
    const sourceNo = this.sources.numberOf(claim);
    // In a deploy, a process may be given a topic that only its successor has a function for.
    if (!call || sourceNo === undefined) return claim.pause();
    const times = this.#times.get(claim) ?? new EventTimes(claim.start.metadata);
    this.#times.set(claim, times);
    const nowMs = Math.floor(running.clock.now());
    if (times.sight(records, nowMs)) await claim.commit(from, times.note);
    for (const record of records) {
      if (claim.revoked.aborted) return;
      const { offset, timestamp } = record;
      const { atMs, fromMs } = times.timesOf(offset, timestamp);
      let reaction =
        record.unreadable ?? this.#react(running, call, claim, record, { atMs, fromMs, sourceNo, offset }, nowMs);
      if (reaction instanceof Promise) reaction = await reaction;
      if (typeof reaction !== 'string') unsent.commands.push(...reaction);
      else {
        const source = eventSource(this.settings.name, {
          topic: claim.topic,
          partition: claim.partition,
          offset,
          timestamp,
        });
        const position = makePosition(atMs, sourceNo, offset, 0);
        unsent.dead.push({ source, stage: WATCHER_STAGE, reason: 'unreadable', error: reaction, record, position });
      }
      if (unsent.commands.length + unsent.dead.length >= SENT_AT_ONCE) await this.#send(running, unsent);
    }
    times.passed(nextOffset);
    unsent.read.set(claim, { nextOffset, note: times.note });
  }

  /** It waits out a registry that is away. */
  #react(
    running: Running,
    call: WatchFunction,
    from: TopicPartition,
    record: RawRecord & { offset: number; timestamp: number },
    place: EventPlace,
    nowMs: number,
  ): Reaction | Promise<Reaction> {
    const { values } = this.parts;
    const value = values.decode(record);
    if (value instanceof NewSchema) {
      const learnt = keepTrying(running, `read the schema of an event of ${from.topic}`, () =>
        values.learnSchema(value),
      );
      return learnt.then(() => this.#react(running, call, from, record, place, nowMs));
    }
    return value instanceof Unreadable ? value.reason : react(call, eventOf(from, record, value), place, nowMs);
  }

  async #send(running: Running, unsent: Unsent): Promise<void> {
    const [commands, dead] = [unsent.commands.splice(0), unsent.dead.splice(0)];
    const source = `watcher ${this.settings.name}`;
    if (commands.length > 0)
      await keepTrying(running, `send the commands of ${source}`, () => this.parts.send(commands));
    if (dead.length > 0)
      reportDead(
        running,
        source,
        await keepTrying(running, 'write dead letters', () => addDeadLetters(running.db, dead)),
      );
    running.meter.count('routed', source, commands.length);
    if (commands.length > 0) this.#watermark.sent();
    for (const [claim, { nextOffset, note }] of unsent.read) {
      void claim.commit(nextOffset, note);
      this.#watermark.applied(claim, nextOffset, note);
    }
    unsent.read.clear();
    // Events that give no command wait for nothing, and would keep the watermark's ticks off the event loop.
    await setImmediate();
  }

  /** An event keeps its position, so a cancel that came after it still stops its reminder. */
  async #redrive(running: Running): Promise<void> {
    const { name, functions } = this.settings;
    for (let more = true; more && !running.signal.aborted; ) {
      const events = await readRedriven(running.db, name, [...functions.keys()], REDRIVEN_AT_ONCE);
      const reactions: Reaction[] = [];
      if (events.length > 0) this.parts.values.forgetFailures();
      for (const event of events) {
        const { position, offset, timestamp } = event;
        const atMs = positionMs(position);
        const place = {
          atMs,
          fromMs: timestamp > 0 ? Math.min(timestamp, atMs) : atMs,
          sourceNo: positionPartition(position),
          offset,
        };
        reactions.push(
          await this.#react(
            running,
            functions.get(event.topic) as WatchFunction,
            event,
            event,
            place,
            running.clock.now(),
          ),
        );
      }
      const commands = reactions.flatMap((reaction) => (typeof reaction === 'string' ? [] : reaction));
      if (commands.length > 0) await this.parts.send(commands);
      for (const [index, { deadNo }] of events.entries()) {
        const reaction = reactions[index];
        await endRedrive(running.db, deadNo, typeof reaction === 'string' ? reaction : undefined);
      }
      more = events.length === REDRIVEN_AT_ONCE;
    }
  }

  async #reportLoss({ topic, partition, from, to }: Loss, how: string): Promise<void> {
    const { name } = this.settings;
    const message =
      `watcher "${name}": offsets ${from} to ${to - 1} of ${topic} partition ${partition} ${how}. ` +
      'Reminders that they would have set are missing, and those that they would have cancelled fire.';
    this.rt.log.error({ topic, partition, from, to }, message);
    await raiseAlarm(this.rt.db, { kind: 'loss', subject: `watcher ${name} ${topic} ${partition} ${from}`, message });
  }
}

interface Unsent {
  commands: Command[];
  dead: DeadLetter[];
  /** The batches that are wholly among these. */
  read: Map<Claim, { nextOffset: number; note: string }>;
}
