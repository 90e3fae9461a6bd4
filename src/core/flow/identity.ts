/**
 * Decides whether a delivery is new to a group, or one that it has had. Two are the same if they have the same id,
 * occurrence and generation. The generation is the command id of the id's latest cancel or replace, so an id that is
 * cancelled and scheduled again makes a new delivery.
 */
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { Content, Delivery, Outcome } from '../model.js';
import { keepsFirst } from './keep-first.js';

export type DeliveryKey = Pick<Delivery, 'id' | 'generation' | 'occurrence'>;

/** What a group's ledger remembers of a delivery. */
export interface Prior extends DeliveryKey, Pick<Delivery, 'kind' | 'commandId' | 'dueAt'> {
  outcome: Outcome;
  /** Null where the ledger does not know: the content was erased, or recorded before there were digests. */
  digest?: number | null;
}

export type Likeness = Pick<Prior, 'kind' | 'dueAt' | 'digest'>;

export type Novelty =
  | { is: 'new' }
  | { is: 'duplicate'; sameKey: boolean }
  | { is: 'conflict'; reason: string }
  /** It replaces an unfinished delivery of the same due time. Hold it, and ask again once that one has ended. */
  | { is: 'undecided' };

/** The outcomes that can still turn into `cancelled`: a dead letter can be redriven. */
export const UNFINISHED: readonly Outcome[] = ['pending', 'dead'];

const NEW: Novelty = { is: 'new' };
const SAME_DUE_WITHIN_MS = 60_000;

/** 32 hex digits. The `deliveries` view computes the same value, and it must never change. */
export function idempotencyKey({ id, generation, occurrence }: DeliveryKey, rerun = 0): string {
  const bytes = Buffer.allocUnsafe(generation.length + 12 + Buffer.byteLength(id));
  bytes.set(generation);
  const at = bytes.writeBigInt64BE(BigInt(occurrence), generation.length);
  bytes.write(id, bytes.writeInt32BE(rerun, at));
  return hash('sha256', bytes).slice(0, 32);
}

/**
 * Judges a delivery against what the group's ledger holds under its id.
 *
 * A replace to a due time that the group has had is a duplicate, unless that delivery was cancelled. While that one is
 * unfinished, a cancel may yet stop it, and calling the replace a duplicate would leave neither to be delivered. So
 * the verdict rests on how it ended, and never on a guess about the marks.
 */
export function novelty(delivery: Delivery, priors: readonly Prior[] | undefined): Novelty {
  if (!priors) return NEW;
  const isResendOf = (p: Prior) => p.occurrence === delivery.occurrence && p.commandId.equals(delivery.commandId);
  const same = priors.find((p) => p.occurrence === delivery.occurrence && p.generation.equals(delivery.generation));
  if (same) {
    // A series that is declared again sends its coming occurrences again, with other content.
    const isCopy = delivery.occurrence !== 0 || isResendOf(same);
    if (isCopy || keepsFirst(delivery) || areAlike(same, { ...delivery, digest: contentDigest(delivery) })) {
      return { is: 'duplicate', sameKey: true };
    }
    const earlier = `kind ${JSON.stringify(same.kind)}, due ${new Date(same.dueAt).toISOString()}`;
    return { is: 'conflict', reason: idConflict(delivery.id, `a reminder of ${earlier}`) };
  }
  const replaced = priors.filter((p) => isSavedAgain(delivery, p));
  if (priors.some(isResendOf) || replaced.some((p) => !UNFINISHED.includes(p.outcome))) {
    return { is: 'duplicate', sameKey: false };
  }
  return replaced.length > 0 ? { is: 'undecided' } : NEW;
}

/** Whether a second use of an id repeats the first, rather than conflicts with it. */
export function areAlike(a: Likeness, b: Likeness): boolean {
  const isSameContent = a.digest == null || b.digest == null || a.digest === b.digest;
  return a.kind === b.kind && isSameContent && Math.abs(a.dueAt - b.dueAt) <= SAME_DUE_WITHIN_MS;
}

/** Stands for the payload and the target, as a signed 32-bit number. The ledger stores it, so it must never change. */
export function contentDigest({ payload, target }: Pick<Content, 'payload' | 'target'>): number {
  const ofTarget = target === null ? 0 : crc32(`${target}\0`);
  return (payload?.length ? crc32(payload, ofTarget) : ofTarget) | 0;
}

/** Whether a reminder is a replace to the due time of a delivery that stands, which then counts as its own. */
export function isSavedAgain(reminder: { replaces: boolean; dueAt: number | null }, prior: Prior): boolean {
  return reminder.replaces && prior.dueAt === reminder.dueAt && prior.outcome !== 'cancelled';
}

export function idConflict(id: string, usedBy: string): string {
  return `id ${JSON.stringify(id)} is already used by ${usedBy}. Use replace to schedule it again, or choose a new id.`;
}
