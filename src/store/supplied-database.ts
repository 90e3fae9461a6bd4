/** What the test kit asks of a database that a test supplies. It may be a mock, which answers anything or nothing. */
import { sqlState } from './sql.js';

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
  rollback: 'rollback to savepoint ripen_handler',
};

/** On a client that is already in a transaction this uses a savepoint, and so never commits the test's own work. */
export async function inTransaction<T>(client: Supplied, body: () => Promise<T>): Promise<T> {
  const { begin, commit, rollback } = client.getTransactionStatus?.() === 'T' ? NESTED : OUTERMOST;
  await client.query(begin);
  try {
    const result = await body();
    if (((await client.query(commit)) as Answer)?.command !== 'ROLLBACK') return result;
    throw new Error('the transaction rolled back, because the handler went on after a statement had failed.');
  } catch (error) {
    await client.query(rollback);
    throw error;
  }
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
