/**
 * A command's position comes from its broker's stamp. One from the future would hold back all that follow it in its
 * partition, and one from the past would fire early or let a cancel miss. So a record whose stamp cannot be true counts
 * from when it was first read. A stamp cannot be true if, by more than a step,
 *
 * - it is later than the present, or would be raised to such a time by the records before it; or
 * - it is earlier than a watermark that was stored before the record was there.
 *
 * Every reader must give a command the same position, and one that comes later cannot see that anything was wrong. So
 * the first to notice writes the time down, and the others look it up.
 */
import { isBorneOut, STEP_MS } from '../../core/flow/steps.js';
import type { Batch, InRecord } from '../../kafka/types.js';
import { ClockAlarm } from '../../runtime/clock-alarm.js';
import type { Running } from '../../runtime/context.js';
import { keepTrying } from '../../runtime/loops.js';
import { addRestamps, type Restamp, readStampFacts } from '../../store/flow/restamps.js';

// A stamp this near to the present is not one that a reader corrects now. Nor has one done so since the last look-up,
// since it does that a whole step before the stamp comes round.
const FRESH_MS = STEP_MS / 4;
const LOOK_UP_EVERY_MS = STEP_MS / 2;
const NONE: ReadonlyMap<number, number> = new Map();

export class Stamps {
  readonly #alarm: ClockAlarm;
  /** When a look-up last found no corrected stamp that was yet to come round. */
  #quietAt = -Infinity;

  constructor(private readonly rt: Running) {
    this.#alarm = new ClockAlarm(rt);
  }

  /** The corrected times of a batch's records, by offset. `reachedMs` is the time of the record before it. */
  async corrections(batch: Batch, reachedMs: number): Promise<ReadonlyMap<number, number>> {
    const records = batch.records.filter(({ unreadable }) => !unreadable);
    if (records.length === 0 || !batch.appendTime) return NONE;
    const nowMs = this.rt.clock.now();
    const isFresh = ({ timestamp }: InRecord) => Math.abs(timestamp - nowMs) <= FRESH_MS;
    const isQuiet = Math.abs(nowMs - this.#quietAt) <= LOOK_UP_EVERY_MS;
    if (isQuiet && reachedMs <= nowMs + FRESH_MS && records.every(isFresh)) return NONE;
    return keepTrying(this.rt, "check the brokers' stamps", () =>
      this.#correct(batch.claim.partition, records, reachedMs),
    );
  }

  async #correct(partition: number, records: readonly InRecord[], reachedMs: number): Promise<Map<number, number>> {
    const { clock, db } = this.rt;
    const askedAt = clock.now();
    const [from, to] = [records[0]?.offset ?? 0, records.at(-1)?.offset ?? 0];
    const { restamps, passed, latestStampMs } = await readStampFacts(db, partition, from, to);
    if ((latestStampMs ?? 0) < askedAt - FRESH_MS) this.#quietAt = askedAt;
    const stored = new Map(restamps.map((each) => [each.offset, each]));
    const nowMs = Math.ceil(clock.now());
    const isTooOld = ({ offset, timestamp }: InRecord) =>
      passed !== null &&
      offset >= (passed.nextOffset ?? Infinity) &&
      timestamp < Math.min(passed.throughMs, nowMs) - STEP_MS;

    const corrected = new Map<number, number>();
    const offers: Restamp[] = [];
    let stepMs = 0;
    for (const record of records) {
      const { offset, timestamp: stampMs } = record;
      const known = stored.get(offset);
      const seemsMs = isTooOld(record) ? stampMs : Math.max(stampMs, reachedMs);
      if (known?.stampMs === stampMs) corrected.set(offset, known.atMs);
      else if ((seemsMs > nowMs + STEP_MS || isTooOld(record)) && !isBorneOut(seemsMs, clock)) {
        offers.push({ offset, stampMs, atMs: nowMs });
        corrected.set(offset, nowMs);
        stepMs = seemsMs - nowMs;
      }
      reachedMs = nextTime(reachedMs, stampMs, corrected.get(offset));
    }
    if (offers.length === 0) return corrected;
    for (const { offset, atMs } of await addRestamps(db, partition, offers)) corrected.set(offset, atMs);
    await this.#alarm.raise(
      'broker',
      `the clock of the broker that leads partition ${partition} of ${this.rt.names.schedule}`,
      stepMs,
    );
    return corrected;
  }
}

/** A record's time, after one of `reachedMs`. It never steps back, except where a correction shows the earlier one wrong. */
export function nextTime(reachedMs: number, stampMs: number, correctedMs: number | undefined): number {
  if (correctedMs === undefined) return Math.max(reachedMs, stampMs);
  return reachedMs > correctedMs + STEP_MS ? correctedMs : Math.max(reachedMs, correctedMs);
}
