/** When two deliveries are the same one. */
import { createHash } from 'node:crypto';
import type { Delivery, Outcome } from './model.js';

export type DeliveryKey = Pick<Delivery, 'id' | 'generation' | 'occurrence'>;

/** What a group's ledger remembers of a delivery. */
export interface Prior extends DeliveryKey, Pick<Delivery, 'kind' | 'commandId' | 'dueAt'> {
  outcome: Outcome;
}

export type Novelty = { is: 'new' } | { is: 'duplicate'; sameKey: boolean } | { is: 'conflict'; reason: string };

const NEW: Novelty = { is: 'new' };
const SAME_DUE_WITHIN_MS = 60_000;

/** 32 hex digits. The `deliveries` view computes the same value, and it must never change. */
export function idempotencyKey(key: DeliveryKey, rerun = 0): string {
  const numbers = Buffer.allocUnsafe(12);
  numbers.writeBigInt64BE(BigInt(key.occurrence));
  numbers.writeInt32BE(rerun, 8);
  return createHash('sha256').update(key.generation).update(numbers).update(key.id).digest('hex').slice(0, 32);
}

/** Judges a delivery against what the group's ledger holds under its id. */
export function novelty(delivery: Delivery, priors: readonly Prior[] | undefined): Novelty {
  if (!priors) return NEW;
  const isResendOf = (p: Prior) => p.occurrence === delivery.occurrence && p.commandId.equals(delivery.commandId);
  const same = priors.find((p) => p.occurrence === delivery.occurrence && p.generation.equals(delivery.generation));
  if (same) {
    const alike = same.kind === delivery.kind && Math.abs(same.dueAt - delivery.dueAt) <= SAME_DUE_WITHIN_MS;
    if (alike || isResendOf(same)) return { is: 'duplicate', sameKey: true };
    const earlier = `kind ${JSON.stringify(same.kind)}, due ${new Date(same.dueAt).toISOString()}`;
    return { is: 'conflict', reason: idConflict(delivery.id, `a reminder of ${earlier}`) };
  }
  const isSavedAgain = (p: Prior) => delivery.replaces && p.dueAt === delivery.dueAt && p.outcome !== 'cancelled';
  return priors.some((p) => isResendOf(p) || isSavedAgain(p)) ? { is: 'duplicate', sameKey: false } : NEW;
}

export function idConflict(id: string, usedBy: string): string {
  return `id ${JSON.stringify(id)} is already used by ${usedBy}. Use replace to schedule it again, or choose a new id.`;
}
