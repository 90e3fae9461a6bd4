/** The errors that every adapter gives for the same mistakes. */
import type { Pool } from 'pg';
import { invalidInput, type RipenError } from '../core/errors.js';

/** `way` says how to give the adapter a pool. */
export function checkPool(pool: unknown, way: string): Pool {
  if (typeof pool === 'object' && pool !== null && 'totalCount' in pool && 'options' in pool) return pool as Pool;
  throw invalidInput('serviceDatabase', way);
}

/** `opening` shows how the ORM opens a transaction. */
export function notATransaction(orm: string, opening: string): RipenError {
  const why = 'on which the command would commit by itself';
  return invalidInput('tx', `tx is the ${orm} database, ${why}. Pass the tx of ${opening}.`);
}

/** Its connection is back in the pool, and may be in another transaction by now. */
export function hasEnded(): RipenError {
  return invalidInput('tx', 'tx has ended, or has not begun. Await the command before the transaction commits.');
}
