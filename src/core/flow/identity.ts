/**
 * Decides whether a delivery is new to a group, or one that it has had. Two are the same if they have the same id,
 * occurrence and generation. The generation is the command id of the id's latest cancel or replace, so an id that is
 * cancelled and scheduled again makes a new delivery.
 */
import { hash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { Content, Delivery, Outcome } from '../model.js';
import { areEditedRows } from './import-ids.js';
import { keepsFirst } from './keep-first.js';
import { NO_GENERATION } from './marks.js';

export type DeliveryKey = Pick<Delivery, 'id' | 'generation' | 'occurrence'>;

/** What a group's ledger remembers of a delivery. */
export interface Prior extends DeliveryKey, Pick<Delivery, 'kind' | 'commandId' | 'dueAt'> {
  outcome: Outcome;
  /** Null where the ledger does not know: the content was erased, or recorded before there were digests. */
  digest?: number | null;
  /** The latest replay that ran it again, or 0. */
  rerun?: number;
  recordedMs?: number;
}

export type Likeness = Pick<Prior, 'kind' | 'dueAt' | 'digest' | 'commandId'>;

export type Novelty =
  | { is: 'new' }
  | { is: 'duplicate' }
  /** The group has had it, and a replay is to run it again. */
  | { is: 'again'; rerun: number }
  | { is: 'conflict'; reason: string }
  /** It replaces a pending delivery of the same due time. Defer it, and ask again once that one has ended. */
  | { is: 'undecided' };

/** How the delivery has come to the group. */
export interface Arrival {
  /** The number of the replay that asks for its effect again, or 0. */
  rerun?: number;
  /** Only what was recorded as delivered in this time is wanted, under the key that it had. */
  restores?: { fromMs: number; throughMs: number } | null | undefined;
  /** It is known to be cancelled, erased or expired, so it will have no effect to quarrel about. */
  isVoid?: boolean;
  /** The group gets all that was released, and so a replacement as well as what it replaces. */
  observes?: boolean | undefined;
}

const NEW: Novelty = { is: 'new' };
const DUPLICATE: Novelty = { is: 'duplicate' };
const SAME_DUE_WITHIN_MS = 60_000;

/** 32 hex digits. The `deliveries` view computes the same value, and it must never change. */
export function idempotencyKey({ id, generation, occurrence }: DeliveryKey, rerun = 0): string {
  const bytes = Buffer.allocUnsafe(generation.length + 12 + Buffer.byteLength(id));
  bytes.set(generation);
  const at = bytes.writeBigInt64BE(BigInt(occurrence), generation.length);
  bytes.write(id, bytes.writeInt32BE(rerun, at));
  return hash('sha256', bytes).slice(0, 32);
}

/** Whether no cancel or replace of its id came before it. */
export function isFirstGeneration({ generation }: Pick<DeliveryKey, 'generation'>): boolean {
  return generation === NO_GENERATION || generation.every((byte) => byte === 0);
}

/**
 * Judges a delivery against what the group's ledger holds under its id.
 *
 * A replace to a due time that the group has had is a duplicate, unless that delivery was cancelled or died. One that is
 * pending may be in an attempt, so the verdict waits for its end. If the replacement comes first it is new, and its mark
 * then stops the other. So there is one effect, whichever of the two comes first.
 */
export function novelty(delivery: Delivery, priors: readonly Prior[] | undefined, arrival: Arrival = {}): Novelty {
  if (priors) return besidePriors(delivery, priors, arrival);
  return arrival.restores ? DUPLICATE : NEW;
}

function besidePriors(delivery: Delivery, priors: readonly Prior[], arrival: Arrival): Novelty {
  const { rerun = 0, isVoid, observes, restores } = arrival;
  const isResendOf = (p: Prior) => p.occurrence === delivery.occurrence && p.commandId.equals(delivery.commandId);
  const same = priors.find((p) => p.occurrence === delivery.occurrence && p.generation.equals(delivery.generation));
  if (restores) {
    const { outcome, recordedMs = Infinity } =
      same && isResendOf(same) ? same : { outcome: undefined, recordedMs: undefined };
    const isLost = outcome === 'delivered' && recordedMs >= restores.fromMs && recordedMs <= restores.throughMs;
    return isLost && !isVoid ? { is: 'again', rerun: same?.rerun ?? 0 } : DUPLICATE;
  }
  if (same) {
    if (isVoid) return DUPLICATE;
    // A series that is declared again sends its coming occurrences again, with other content.
    const isCopy = delivery.occurrence !== 0 || isResendOf(same);
    if (!isCopy && keepsFirst(delivery)) return DUPLICATE;
    if (isCopy || areAlike(same, { ...delivery, digest: contentDigest(delivery) })) {
      const mayRunAgain = rerun > (same.rerun ?? 0) && same.outcome !== 'pending' && same.outcome !== 'cancelled';
      return mayRunAgain ? { is: 'again', rerun } : DUPLICATE;
    }
    const earlier = `a reminder of kind ${JSON.stringify(same.kind)}, due ${new Date(same.dueAt).toISOString()}`;
    const differs = isSameOccasion(same, delivery) ? ', with other content' : '';
    return { is: 'conflict', reason: idConflict(delivery.id, `${earlier}${differs}`) };
  }
  if (isFirstGeneration(delivery)) return NEW;
  const replaced = observes ? [] : priors.filter((p) => standsInFor(p, delivery));
  if (priors.some(isResendOf) || replaced.some((p) => p.outcome !== 'pending')) return DUPLICATE;
  return replaced.length > 0 && !isVoid ? { is: 'undecided' } : NEW;
}

/** Whether a second use of an id repeats the first, rather than conflicts with it. */
export function areAlike(a: Likeness, b: Likeness): boolean {
  const isSameContent = (a.digest == null || b.digest == null || a.digest === b.digest) && !areEditedRows(a, b);
  return isSameContent && isSameOccasion(a, b);
}

function isSameOccasion(a: Likeness, b: Likeness): boolean {
  return a.kind === b.kind && Math.abs(a.dueAt - b.dueAt) <= SAME_DUE_WITHIN_MS;
}

/** Stands for the payload and the target, as a signed 32-bit number. The ledger stores it, so it must never change. */
export function contentDigest({ payload, target }: Pick<Content, 'payload' | 'target'>): number {
  const ofTarget = target === null ? 0 : crc32(`${target}\0`);
  return (payload?.length ? crc32(payload, ofTarget) : ofTarget) | 0;
}

/** Whether a reminder is a replace to the due time of a delivery that stands, which then counts as its own. */
export function standsInFor(prior: Prior, reminder: { replaces: boolean; dueAt: number | null }): boolean {
  const hasFailed = prior.outcome === 'cancelled' || prior.outcome === 'dead';
  return reminder.replaces && prior.dueAt === reminder.dueAt && !hasFailed;
}

export function idConflict(id: string, usedBy: string): string {
  return `id ${JSON.stringify(id)} is already used by ${usedBy}. Use replace to schedule it again, or choose a new id.`;
}
