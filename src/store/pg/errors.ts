/** Sorts Postgres's errors into outages, which are waited out, and faults in a statement, which are not. */

import { isRipenError, messageOf, RipenError } from '../../core/errors.js';
import { sqlState } from './sql.js';
import { tlsRemedy } from './tls.js';

// A lost connection, too few resources, a shutdown, a standby after failover, or a transaction left idle.
const OUTAGE = /^(08|53|57P|58|25006|25P03)/;
/** The SQLSTATE with which the schema's guard refuses a process. Every release waits out those of this class. */
export const OUTDATED = '57P99';
const NO_SUCH_OBJECT = new Set(['3F000', '42P01', '42883']);
const REFUSED = /^(28|3D000)/;
const HANDSHAKE = /password|SASL|SSL|certificate|TLS|authentication/i;

/** What to do about an outage that Postgres has named. The first match counts. */
const REMEDIES: readonly [state: RegExp, remedy: string][] = [
  [/^53100/, 'Its disk is full: free some space, or enlarge it.'],
  [/^53200/, 'It is out of memory: check its load and its memory settings.'],
  [/^53300/, 'It has no connection to spare: lower RIPEN_POOL_SIZE, or raise its limit on connections.'],
  [/^53/, 'It has reached a limit on resources: see its log.'],
  [/^25006/, 'It is read-only: point DATABASE_URL at the primary, or turn default_transaction_read_only off.'],
  [/^25P03/, 'It ended a transaction that was idle for too long: look for a stalled process or handler.'],
  [/^57P0[1-3]/, 'It is stopping or starting, or an operator ended the connection: try again shortly.'],
  [/^58/, 'It cannot use its files: see its log.'],
];
const POOLER_IS_FULL = /no more connections allowed|query_wait_timeout/;

/** Whether Postgres itself reported that it cannot work just now. */
export function isOutage(error: unknown): boolean {
  return OUTAGE.test(sqlState(error) ?? '');
}

/** Postgres is closing the connection, or the server takes no writes, so that another connection may do better. */
export function endsConnection(error: unknown): boolean {
  return isOutage(error) && sqlState(error) !== OUTDATED;
}

export function isDiskFull(error: unknown): boolean {
  return sqlState(error) === '53100';
}

/** Under NOWAIT or `lock_timeout`. */
export function isLockRefused(error: unknown): boolean {
  return sqlState(error) === '55P03';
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
    const message = `${server} has no Ripen tables in schema "${namespace}". Check DATABASE_URL and RIPEN_NAMESPACE. If this is a new installation, run \`ripen setup\`.`;
    return new RipenError('not-set-up', message);
  }
  if (state === OUTDATED) return new RipenError('database-unavailable', `${said}.`);
  if (state === '42501') {
    const remedy = 'Grant the role what `ripen setup --print sql --role NAME` lists, or name another in DATABASE_URL.';
    return new RipenError('access-denied', `${server} refused: ${said}. ${remedy}`);
  }
  const tlsWay = state === undefined || state === '28000' || state === '08P01' ? tlsRemedy(error) : undefined;
  if (tlsWay) return new RipenError('access-denied', `cannot connect to ${server}: ${said}. ${tlsWay}`);
  // PgBouncer reports a wrong password as a protocol violation.
  if (REFUSED.test(state ?? '') || ((state === undefined || state === '08P01') && HANDSHAKE.test(said))) {
    return new RipenError('access-denied', `${server} refused: ${said}. Check DATABASE_URL.`);
  }
  if (state === undefined || isOutage(error)) {
    return new RipenError('database-unavailable', `${server} is unavailable (${said}). ${remedyFor(state, said)}`);
  }
  return error;
}

/** `explain`, for a service's own database. */
export function explainService(error: unknown, server: string, namespace: string): unknown {
  const explained = explain(error, server, namespace);
  if (explained === error || !isRipenError(explained)) return explained;
  const message =
    explained.code === 'not-set-up'
      ? `${server} is not prepared for namespace "${namespace}". Run \`ripen setup --service-database-url URL\` with its URL.`
      : explained.message.replaceAll('DATABASE_URL', 'RIPEN_SERVICE_DATABASE_URL');
  return new RipenError(explained.code, message);
}

function remedyFor(state: string | undefined, said: string): string {
  if (POOLER_IS_FULL.test(said)) return "Its pooler is full: lower RIPEN_POOL_SIZE, or raise the pooler's limits.";
  return REMEDIES.find(([pattern]) => pattern.test(state ?? ''))?.[1] ?? 'Check DATABASE_URL.';
}
