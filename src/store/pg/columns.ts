/** How values that several tables hold are stored. */
import { isFirstGeneration } from '../../core/flow/identity.js';
import { NO_GENERATION } from '../../core/flow/marks.js';
import type { Failure } from '../../core/model.js';
import { storableText } from './arrays.js';

const EMPTY = Buffer.alloc(0);

/** Most generations are zero, and 16 bytes less in each index entry is worth having. */
export function storeGeneration(generation: Buffer): Buffer {
  return isFirstGeneration({ generation }) ? EMPTY : generation;
}

export function loadGeneration(stored: Buffer): Buffer {
  return stored.length === 0 ? NO_GENERATION : stored;
}

export type StoredFailure = Omit<Failure, 'at'> & { at: string };

export function storeFailures(failures: readonly Failure[]): string {
  if (failures.length === 0) return '[]';
  return JSON.stringify(failures, (_, value) => (typeof value === 'string' ? storableText(value) : value));
}

export function loadFailures(stored: readonly StoredFailure[]): Failure[] {
  return stored.map((failure) => ({ ...failure, at: new Date(failure.at) }));
}
