/**
 * Decides what cancels and replaces mean for a reminder. A record cannot be taken out of Kafka, so a cancel leaves a
 * mark instead, which stops the matching reminders that have an earlier position. Release, retries, series and the test
 * kit all ask here.
 */
import type { Reminder } from '../model.js';
import { isAfter, positionMs, positionPartition } from './position.js';

/** A cancel acknowledged this long before the due time always takes effect. */
export const CANCEL_NOTICE_MS = 1000;
export const NO_GENERATION: Buffer = Buffer.alloc(16);

/** Left by `cancel` and `replace` of an id. */
export interface IdMark {
  id: string;
  commandId: Buffer;
  position: Buffer;
  replaces: boolean;
  /** The due time of the reminder that a `replace` brought. */
  dueAt: number | null;
  /** The id's own handler sent the `replace`, so the reminder that was released goes on, in every group. */
  continues?: boolean;
}

/** One copy of a cancel by tag, which goes to every partition. */
export interface TagMark {
  tag: string;
  commandId: Buffer;
  position: Buffer;
}

export interface KindMark {
  kind: string;
  commandId: Buffer;
  position: Buffer;
  scheduledFrom: number;
  scheduledTo: number;
}

/** The facts about a reminder that marks act on. */
export type Subject = Pick<Reminder, 'id' | 'kind' | 'tags' | 'commandId' | 'position'>;

export interface Standing {
  /** The earliest mark that stops the reminder. */
  cancelledBy: IdMark | TagMark | KindMark | undefined;
  /** The id's latest mark at the reminder's position. */
  generation: IdMark | undefined;
}

const UNMARKED: Standing = { cancelledBy: undefined, generation: undefined };

export class Marks {
  readonly #byId = new Map<string, IdMark[]>();
  readonly #byTag = new Map<string, TagMark[]>();
  readonly #byKind = new Map<string, KindMark[]>();
  readonly #judging = new Map<string, TagMark[]>();

  /** A resend counts once: the first position stands. */
  addId(mark: IdMark): void {
    if (!this.#byId.get(mark.id)?.some((m) => m.commandId.equals(mark.commandId))) append(this.#byId, mark.id, mark);
  }

  addTag(mark: TagMark): void {
    append(this.#byTag, mark.tag, mark);
    this.#judging.clear();
  }

  addKind(mark: KindMark): void {
    const isResend = this.#byKind.get(mark.kind)?.some((m) => m.commandId.equals(mark.commandId));
    if (!isResend) append(this.#byKind, mark.kind, mark);
  }

  countFor(id: string): number {
    return this.#byId.get(id)?.length ?? 0;
  }

  /** Whether a reminder that has not been released still stands, and in which generation. */
  standing(subject: Subject): Standing {
    if (this.#isEmpty) return UNMARKED;
    const position = this.positionOf(subject);
    let cancelledBy: Standing['cancelledBy'] = this.#sweptBy(subject, position);
    let generation: IdMark | undefined;
    for (const mark of this.#byId.get(subject.id) ?? []) {
      if (isAfter(mark.position, position)) cancelledBy = earlier(cancelledBy, mark);
      else if (!generation || isAfter(mark.position, generation.position)) generation = mark;
    }
    return { cancelledBy, generation };
  }

  /**
   * Whether a released reminder's attempts must stop. They go on after a replace that continues a chain, and an
   * occurrence's go on after any replace of its series.
   */
  stopsAttempts(reminder: Subject & Pick<Reminder, 'occurrence'>): boolean {
    if (this.#isEmpty) return false;
    const position = this.positionOf(reminder);
    const stops = (mark: IdMark) =>
      isAfter(mark.position, position) && !mark.continues && !(mark.replaces && reminder.occurrence !== 0);
    return this.#byId.get(reminder.id)?.some(stops) || this.#sweptBy(reminder, position) !== undefined;
  }

  /** A resent `replace` stands where its first copy left its mark. */
  positionOf(subject: Subject): Buffer {
    const own = this.#byId.get(subject.id)?.find((mark) => mark.commandId.equals(subject.commandId));
    return (own ?? subject).position;
  }

  get #isEmpty(): boolean {
    return this.#byId.size + this.#byTag.size + this.#byKind.size === 0;
  }

  #copiesFor(tag: string, partition: number): TagMark[] | undefined {
    const marks = this.#byTag.get(tag);
    if (!marks) return undefined;
    const key = `${partition} ${tag}`;
    if (!this.#judging.has(key)) this.#judging.set(key, judgingCopies(marks, partition));
    return this.#judging.get(key);
  }

  #sweptBy(subject: Subject, position: Buffer): TagMark | KindMark | undefined {
    let first: TagMark | KindMark | undefined;
    for (const tag of subject.tags) {
      const mark = this.#copiesFor(tag, positionPartition(position))?.find((m) => isAfter(m.position, position));
      if (mark) first = earlier(first, mark);
    }
    const scheduledAt = positionMs(position);
    for (const mark of this.#byKind.get(subject.kind) ?? []) {
      const inRange = scheduledAt >= mark.scheduledFrom && scheduledAt <= mark.scheduledTo;
      if (inRange && isAfter(mark.position, position)) first = earlier(first, mark);
    }
    return first;
  }
}

/** For each cancel by tag, the copy in the reminder's own partition, where order is exact; else the earliest. */
function judgingCopies(marks: readonly TagMark[], partition: number): TagMark[] {
  const chosen = new Map<string, TagMark>();
  for (const mark of marks) {
    const key = mark.commandId.toString('latin1');
    const other = chosen.get(key);
    if (other && positionPartition(other.position) === partition) continue;
    chosen.set(key, positionPartition(mark.position) === partition ? mark : earlier(other, mark));
  }
  return [...chosen.values()].sort((a, b) => a.position.compare(b.position));
}

function earlier<A extends { position: Buffer }, B extends { position: Buffer }>(a: A | undefined, b: B): A | B {
  return a && isAfter(b.position, a.position) ? a : b;
}

function append<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
