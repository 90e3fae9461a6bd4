/**
 * Decides whether a cancel or replace that a service has committed in its own database stops a delivery. Release may
 * not have known of it: it counts there only from when it was relayed.
 *
 * If the command has left a mark, the mark's position decides, as everywhere. If it has yet to leave one, that mark will
 * come after the delivery, since release waited for every mark before the delivery's own position.
 */
import { groupBy } from '../lists.js';
import type { Command, Delivery } from '../model.js';
import { Marks } from './marks.js';
import { makePosition, OUTBOX_PARTITION } from './position.js';
import { idMarkOf, kindMarkOf, tagMarkOf } from './reminder.js';

/** How far a service's clock may be from the brokers' and from Ripen's. */
export const SERVICE_SKEW_MS = 1000;
const END_OF_TIME_MS = 2 ** 48 - 1;

export interface ServiceCancel {
  command: Command;
  /** Its place in the outbox. */
  seq: number;
  /** When it was written. */
  atMs: number;
  /** When Kafka was known to have it. */
  relayedMs: number | null;
}

export interface MarksLeft {
  watermarkMs: number;
  left: readonly { commandId: Buffer; position: Buffer }[];
}

/** The id, tag or kind that a command cancels. Undefined if it cancels nothing. */
export function subjectOf({ verb, id, kind }: Command): string | undefined {
  if (verb === 'schedule') return undefined;
  return verb === 'cancelKind' ? kind : id;
}

export function subjectsOf({ id, kind, tags }: Delivery): string[] {
  return [id, kind, ...tags];
}

export class ServiceCancels {
  readonly #bySubject: Map<string | undefined, ServiceCancel[]>;
  readonly #left: Map<string, { position: Buffer }[]>;
  readonly #watermarkMs: number;

  constructor(cancels: readonly ServiceCancel[], { left, watermarkMs }: MarksLeft) {
    this.#bySubject = groupBy(cancels, ({ command }) => subjectOf(command));
    this.#left = groupBy(left, ({ commandId }) => commandId.toString('latin1'));
    this.#watermarkMs = watermarkMs;
  }

  /**
   * What was written by the due time is judged as release would have, and what came later as for any attempt. The answer
   * is `undecided` until the router has judged a replace by a series, which may change nothing.
   */
  judge(delivery: Delivery): 'stands' | 'cancelled' | 'undecided' {
    const cancels = subjectsOf(delivery).flatMap((subject) => this.#bySubject.get(subject) ?? []);
    if (cancels.length === 0) return 'stands';
    const [timely, all] = [new Marks(), new Marks()];
    let isUndecided = false;
    for (const { command, seq, atMs, relayedMs } of cancels) {
      const isTimely = atMs <= delivery.dueAt;
      let copies = this.#left.get(command.commandId.toString('latin1'));
      if (!copies) {
        // The router has seen it, so it left no mark, or one that has been pruned.
        if (relayedMs !== null && relayedMs + SERVICE_SKEW_MS < this.#watermarkMs) continue;
        isUndecided ||= command.repeat !== null && command.id === delivery.id;
        copies = command.repeat === null ? [{ position: makePosition(END_OF_TIME_MS, OUTBOX_PARTITION, seq, 0) }] : [];
      }
      for (const { position } of copies) {
        for (const marks of isTimely ? [timely, all] : [all]) addMark(marks, command, position);
      }
    }
    if (timely.standing(delivery).cancelledBy || all.stopsAttempts(delivery)) return 'cancelled';
    return isUndecided ? 'undecided' : 'stands';
  }
}

function addMark(marks: Marks, command: Command, position: Buffer): void {
  const placed = { command, position };
  if (command.verb === 'cancelTag') marks.addTag(tagMarkOf(placed));
  else if (command.verb === 'cancelKind') marks.addKind(kindMarkOf(placed));
  else marks.addId(command.repeat === null ? idMarkOf(placed) : { ...idMarkOf(placed), dueAt: null });
}
