import { isRipenError, messageOf, RipenError } from '../core/errors.js';
import { sqlState } from './sql.js';

// A lost connection, too few resources, a shutdown, a standby after failover, or a transaction left idle.
const OUTAGE = /^(08|53|57P|58|25006|25P03)/;
const NO_SUCH_OBJECT = new Set(['3F000', '42P01', '42883']);
const REFUSED = /^(28|42501|3D000)/;
const HANDSHAKE = /password|SASL|SSL|certificate|TLS|authentication/i;

/** Whether Postgres itself reported that it cannot work just now. */
export function isOutage(error: unknown): boolean {
  return OUTAGE.test(sqlState(error) ?? '');
}

/** A deadlock or a serialization failure: the same transaction may well succeed at once. */
export function isContention(error: unknown): boolean {
  return sqlState(error)?.startsWith('40') ?? false;
}

/** Names the server without its user or password. */
export function describeServer(url: string): string {
  try {
    const { host, searchParams } = new URL(url);
    return `Postgres at ${searchParams.get('host') ?? (host || 'its default address')}`;
  } catch {
    return 'Postgres';
  }
}

/** Turns a driver's error into one that says what to do. An error in the data is returned as it is. */
export function explain(error: unknown, server: string, namespace: string): unknown {
  if (isRipenError(error)) return error;
  const state = sqlState(error);
  const said = messageOf(error).replace(/\.$/, '');
  if (state !== undefined && NO_SUCH_OBJECT.has(state)) {
    const message = `${server} has no Ripen tables in schema "${namespace}". Run \`ripen setup\`, or check RIPEN_NAMESPACE.`;
    return new RipenError('not-set-up', message);
  }
  // PgBouncer reports a wrong password as a protocol violation.
  if (REFUSED.test(state ?? '') || ((state === undefined || state === '08P01') && HANDSHAKE.test(said))) {
    return new RipenError('access-denied', `${server} refused: ${said}. Check DATABASE_URL.`);
  }
  if (state === undefined || isOutage(error)) {
    return new RipenError('database-unavailable', `${server} is unavailable (${said}). Check DATABASE_URL.`);
  }
  return error;
}
