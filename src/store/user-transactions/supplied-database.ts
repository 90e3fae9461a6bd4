/** What the test kit asks of a database that a test supplies. It may be a mock, which answers anything or nothing. */

import { sqlState } from '../pg/sql.js';
import type { Boundary } from './boundary.js';

interface Supplied {
  query(text: string, values?: unknown[]): unknown;
  getTransactionStatus?(): string | null;
}

type Answer = { command?: string; rows?: Record<string, string | undefined>[] } | undefined;

const IN_FAILED_TRANSACTION = '25P02';
const OUTERMOST = { begin: 'begin', commit: 'commit', rollback: 'rollback' };
const NESTED = {
  begin: 'savepoint ripen_handler',
  commit: 'release savepoint ripen_handler',
  rollback: 'rollback to savepoint ripen_handler; release savepoint ripen_handler',
};

/** Whether it is a pg client that is connected to Postgres. */
export function isPostgres(client: object): boolean {
  return typeof (client as { processID?: unknown }).processID === 'number';
}

/**
 * Runs `body` in a transaction that ends as `ending` says, unless it fails. On a client that is already in a
 * transaction this uses a savepoint, and so never commits the test's own work.
 */
export async function inTransaction<T>(
  client: Supplied,
  boundary: Boundary,
  ending: 'commit' | 'rollback',
  body: () => Promise<T>,
): Promise<T> {
  const statements = client.getTransactionStatus?.() === 'T' ? NESTED : OUTERMOST;
  await client.query([statements.begin, ...boundary.opening].join('; '));
  try {
    const result = await body();
    const answer = (await client.query([...boundary.closing, statements[ending]].join('; '))) as Answer;
    if (ending === 'rollback' || answer?.command !== 'ROLLBACK') return result;
    throw new Error('the transaction rolled back, because the handler went on after a statement had failed.');
  } catch (error) {
    await boundary.revoke();
    await client.query(statements.rollback);
    throw error;
  }
}

/**
 * The id of the innermost savepoint's subtransaction, or else the transaction's. Its status tells whether what is written
 * now is rolled back. Only a write gives it an id, and only the lock on that shows it, in 32 bits.
 */
export async function askInnermostId(client: Supplied): Promise<string | undefined> {
  await client.query('select lo_unlink(lo_create(0))');
  const text = `select (txid_current() + max((transactionid::text::bigint - txid_current()) & 4294967295))::text as id
    from pg_locks where locktype = 'transactionid' and pid = pg_backend_pid()`;
  return ((await client.query(text)) as Answer)?.rows?.[0]?.id;
}

/** Undefined if the client is not really Postgres. */
export async function askTransactionId(client: Supplied): Promise<string | undefined> {
  return ((await client.query('select txid_current()::text as ripen_txid')) as Answer)?.rows?.[0]?.ripen_txid;
}

/** `committed`, `aborted` or `in progress`. */
export async function askTransactionStatus(client: Supplied, id: string): Promise<string | undefined> {
  try {
    return ((await client.query('select txid_status($1::bigint) as status', [id])) as Answer)?.rows?.[0]?.status;
  } catch (error) {
    if (sqlState(error) === IN_FAILED_TRANSACTION) return 'in progress';
    throw error;
  }
}
