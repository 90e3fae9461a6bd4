/** Writes commands on a caller's own connection. Imports no driver, so that a producer stays small. */
import { invalidInput, RipenError } from '../../core/errors.js';
import type { RawRecord } from '../../core/model.js';
import { FENCED, FENCED_ADVICE } from '../installation/fence.js';
import { storeHeaders } from '../pg/arrays.js';
import { inNamespace, sqlState } from '../pg/sql.js';

/** A pg client in an open transaction. */
export interface CallerTransaction {
  query(text: string, values?: unknown[]): Promise<unknown>;
}

const NO_TRANSACTION = '25P01';
// No such table or column, or the table's own refusal before `setup` has finished.
const NOT_SET_UP = ['42P01', '42703', '55000'];

/** Refuses anything on which a command would commit by itself. */
export async function checkTransaction(tx: unknown): Promise<CallerTransaction> {
  const client = tx as (CallerTransaction & { getTransactionStatus?(): string | null }) | null;
  if (typeof client?.query !== 'function') throw notAClient();
  if ('totalCount' in client) {
    throw invalidInput('tx', 'tx is a pool. Take a client with pool.connect(), run BEGIN on it, and pass that.');
  }
  if (client.getTransactionStatus?.() === 'T') return client;
  try {
    await client.query('savepoint ripen_check');
    const answer = await client.query('release savepoint ripen_check');
    // An ORM's own `query` answers with the rows alone, which would come to light only after the command was written.
    if (Array.isArray(answer)) throw notAClient();
  } catch (error) {
    if (sqlState(error) === NO_TRANSACTION)
      throw invalidInput('tx', 'tx is not in a transaction. Run BEGIN on it first.');
    throw error;
  }
  return client;
}

function notAClient(): RipenError {
  const adapters = 'ripen/drizzle, ripen/knex, ripen/kysely, ripen/prisma, ripen/sequelize or ripen/typeorm';
  const forOrms = `An ORM's transaction needs its adapter from ${adapters}, as in connect({ serviceDatabase: fromDrizzle(db) }).`;
  return invalidInput('tx', `tx must be a pg client in an open transaction. ${forOrms}`);
}

/** To the outbox in Ripen's own database. */
export async function addOutboxCommands(
  tx: CallerTransaction,
  namespace: string,
  record: RawRecord,
  isUrgent: boolean,
): Promise<void> {
  // A service's outbox has no `transaction_id`, and so refuses a client that would not relay it.
  const text = `insert into {ns}.outbox_commands (key, value, headers, urgent, transaction_id)
    values ($1, $2, $3, $4, default)`;
  try {
    await tx.query(inNamespace(text, namespace), [record.key, record.value, headersOf(record), isUrgent]);
  } catch (error) {
    if (sqlState(error) === FENCED) throw new RipenError('invalid-settings', `the database of tx ${FENCED_ADVICE}`);
    if (!NOT_SET_UP.includes(sqlState(error) ?? '')) throw error;
    const message =
      `namespace "${namespace}" is not set up in the database of tx, which must be the one that \`ripen serve\` uses. ` +
      "If it is a service's own, give it to connect as serviceDatabase, and prepare it with `ripen setup --service-database-url URL`. " +
      'Check RIPEN_NAMESPACE too, and if this installation is new or was just upgraded, run `ripen setup`.';
    throw new RipenError('not-set-up', message);
  }
}

/** To the outbox of a service's own database. The record's key is the id, tag or kind that it cancels, if any. */
export async function addServiceCommands(
  tx: CallerTransaction,
  { namespace, id, name }: { namespace: string; id: string; name: string },
  record: RawRecord,
  commands: number,
): Promise<{ seq: string; xid: string }> {
  const text = `insert into {ns}.outbox_commands (key, value, headers, commands, seed)
    select $1::bytea, $2::bytea, $3::text::jsonb, $4::integer, null from {ns}.service where id = $5
    returning seq::text as seq, pg_current_xact_id()::text as xid`;
  try {
    const values = [record.key, record.value, headersOf(record), commands, id];
    const { rows } = (await tx.query(inNamespace(text, namespace), values)) as { rows: { seq: string; xid: string }[] };
    if (rows[0]) return rows[0];
  } catch (error) {
    if (!NOT_SET_UP.includes(sqlState(error) ?? '')) throw error;
  }
  const way = 'Begin the transaction there, or name the database of tx as serviceDatabase.';
  throw invalidInput('tx', `tx is on another database than this client's, which is that of service "${name}". ${way}`);
}

function headersOf({ headers }: RawRecord): string {
  return JSON.stringify(storeHeaders(headers));
}
