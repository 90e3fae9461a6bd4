/** What Ripen asks of each new connection, because a role, a database or a pooler may have defaults that do not suit it. */
import type { ClientBase, QueryConfig } from 'pg';
import { SET_BY_FUNCTIONS } from '../user-transactions/session.js';
import { OWN_TYPES } from './type-parsers.js';

const READ_TIMEOUT_MS = 15_000;

export interface ConnectionFacts {
  /** By default, a commit is confirmed before it is safe on disk, or on the synchronous standby. */
  commitsEarly: boolean;
  /** By default, a statement that meets a concurrent change fails, where Ripen's expect to wait for it. */
  isolatesMore: boolean;
  /** It is not used again, so that the next connection can find the primary. */
  isReadOnly: boolean;
  /** Null if Ripen opened the session itself, and nothing else has touched it. See `Session`. */
  setByFunctions: string[] | null;
}

/** `isPrepared` says that the application has had its turn on the connection. */
export async function readFacts(client: ClientBase, isPrepared: boolean): Promise<ConnectionFacts> {
  // A pooler gives its clients a process id of its own making.
  const text = `select current_setting('synchronous_commit') in ('off', 'local') as "commitsEarly",
    current_setting('default_transaction_isolation') not like 'read %' as "isolatesMore",
    current_setting('transaction_read_only')::boolean as "isReadOnly",
    case when $1 or pg_backend_pid() <> $2 then ${SET_BY_FUNCTIONS} end as "setByFunctions"`;
  const values = [isPrepared, (client as ClientBase & { processID: number }).processID];
  return (await client.query({ text, values, types: OWN_TYPES, query_timeout: READ_TIMEOUT_MS } as QueryConfig))
    .rows[0];
}
