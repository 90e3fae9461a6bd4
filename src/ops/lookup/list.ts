/** Lists and counts reminders. It reads the catalog, and the tables of parked reminders and series. */

import { invalidInput } from '../../core/errors.js';
import {
  itemOf,
  type ListedReminder,
  type ListFilter,
  type ListItem,
  listed,
  placeOf,
  readFilter,
} from '../../core/history/listing.js';
import type { Instant } from '../../core/input/fields.js';
import { MAX_INSTANT_MS, parseInstant } from '../../core/input/instant.js';
import { checkText, MAX_KIND_BYTES } from '../../core/input/limits.js';
import type { Runtime } from '../../runtime/context.js';
import { countStanding, someStanding } from '../../store/admin/counting.js';
import { untilCatalogued } from '../changes/catching-up.js';
import { gatherFacts, weighFacts } from './facts.js';
import { type ListCursor, readCursor, stepFrom, writeCursor } from './list-cursor.js';
import { countFitting, MAX_PAGE_BYTES, pageSize } from './paging.js';

export interface ListQuery extends ListFilter {
  /** The `next` of the previous page. */
  after?: string | undefined;
  /** Default 50, at most 1,000. */
  limit?: number | undefined;
}

export interface ListPage {
  items: ListItem[];
  /** Null at the end. A call's work is bounded, so a page may be short or empty and still have a `next`. */
  next: string | null;
}

export interface CancelPreview {
  count: number;
  estimated: boolean;
  sample: ListItem[];
}

const STEP_ROWS = 2000;
const STEPS_PER_CALL = 10;
const JUDGED_PER_CALL = 4000;
const JUDGED_AT_ONCE = { fewest: 100, most: 500 };
/** How many pages' worth of bytes a call reads in search of its first item. */
const PAGES_READ_PER_CALL = 16;
const SAMPLE_ITEMS = 10;

/** All that matches, read a page at a time. */
export async function* listAll(rt: Runtime, filter: ListFilter = {}): AsyncGenerator<ListedReminder> {
  readFilter(filter);
  await untilListable(rt);
  let after: string | undefined;
  do {
    const { items, next } = await listReminders(rt, { ...filter, after, limit: JUDGED_AT_ONCE.most });
    for (const item of items) yield listed(item);
    after = next ?? undefined;
  } while (after !== undefined);
}

/** For a list that is to be whole: waits for the catalog. A client that names no Kafka cannot tell, and goes ahead. */
export async function untilListable(rt: Runtime): Promise<void> {
  try {
    void rt.kafka;
  } catch {
    return;
  }
  await untilCatalogued(rt, 'The list would lack the latest reminders. `ripen list --all` prints what there is.');
}

/**
 * One item for each id's present reminder: single ones by due time, and then series by id. Ids are weighed before they
 * are read, so that a page ends at about `maxBytes`, and no more than that is in memory at once.
 */
export async function listReminders(rt: Runtime, query: ListQuery = {}, maxBytes = MAX_PAGE_BYTES): Promise<ListPage> {
  const nowMs = Math.floor(rt.clock.now());
  const { after, limit: wanted, ...filter } = query;
  const limit = pageSize(wanted);
  const { kind, tag, states, fromMs, toMs, matches } = readFilter(filter);
  const startMs = states.every((state) => state === 'waiting') ? Math.max(fromMs - 1, nowMs) : fromMs - 1;
  let cursor: ListCursor | null = after === undefined ? { dueAt: startMs, id: null } : readCursor(after);
  const atOnce = Math.min(Math.max(limit, JUDGED_AT_ONCE.fewest), JUDGED_AT_ONCE.most);
  const items: ListItem[] = [];
  let judged = 0;
  let pagesRead = 0;
  let roomBytes = maxBytes;
  for (let step = 0; cursor && step < STEPS_PER_CALL; step++) {
    const { candidates, next } = await stepFrom(rt.db, { kind, tag, limit: STEP_ROWS }, cursor, toMs);
    const hopeful = candidates.filter((candidate) => candidate.mayMatch);
    for (let start = 0; start < hopeful.length; ) {
      const ids = hopeful.slice(start, start + atOnce).map(({ id }) => id);
      const sizes = await weighFacts(rt, ids);
      const fitting = countFitting(sizes, roomBytes, items.length === 0);
      const batch = hopeful.slice(start, start + fitting);
      const known = await gatherFacts(rt, ids.slice(0, fitting), nowMs);
      for (const [index, candidate] of batch.entries()) {
        const item = itemOf(known[index]?.situation);
        // An id is listed at its present reminder's place only, which folds duplicates and replaced ones.
        const isItsPlace = item && candidate.dueAt === placeOf(item).dueAt;
        if (isItsPlace && matches(item)) {
          if (items.length === limit) return { items, next: writeCursor(cursor) };
          items.push(item);
          roomBytes -= sizes[index] ?? 0;
        }
        cursor = candidate;
        if (++judged >= JUDGED_PER_CALL) return { items, next: writeCursor(cursor) };
      }
      const isFull = fitting < ids.length && (items.length > 0 || ++pagesRead === PAGES_READ_PER_CALL);
      if (isFull) return { items, next: writeCursor(cursor) };
      start += fitting;
    }
    cursor = next;
  }
  return { items, next: cursor && writeCursor(cursor) };
}

/** The waiting reminders and series that a cancel by kind would stop. Both ends are included. */
export async function previewCancelKind(
  rt: Runtime,
  range: { kind: string; scheduledFrom: Instant; scheduledTo: Instant },
): Promise<CancelPreview> {
  const nowMs = Math.floor(rt.clock.now());
  const kind = checkText(range.kind, 'kind', MAX_KIND_BYTES);
  const scheduled = {
    fromMs: parseInstant(range.scheduledFrom, 'scheduledFrom'),
    toMs: parseInstant(range.scheduledTo, 'scheduledTo'),
  };
  if (scheduled.fromMs > scheduled.toMs) {
    throw invalidInput('scheduledTo', 'scheduledTo is before scheduledFrom. Swap them.');
  }
  const scope = { fromMs: nowMs, toMs: MAX_INSTANT_MS, kind, scheduled };
  const { counts, estimated } = await rt.db.transaction((tx) => countStanding(tx, scope));
  const ids = await rt.db.transaction((tx) => someStanding(tx, scope, SAMPLE_ITEMS));
  const sample = (await gatherFacts(rt, ids, nowMs)).flatMap((known) => itemOf(known.situation) ?? []);
  return { count: counts[0] ?? 0, estimated, sample };
}

/** How many reminders and series wait, less the cancelled. */
export async function countWaiting(rt: Runtime, query: Pick<ListQuery, 'kind' | 'tag'>) {
  const { kind, tag } = readFilter(query);
  const scope = { fromMs: Math.floor(rt.clock.now()), toMs: MAX_INSTANT_MS, kind, tag };
  const { counts, estimated } = await rt.db.transaction((tx) => countStanding(tx, scope));
  return { count: counts[0] ?? 0, estimated };
}
