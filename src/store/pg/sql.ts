/** Something that runs Ripen's SQL. In the text, `{ns}` stands for the namespace's schema. */
export interface Sql {
  /** A `bigint` column comes back as a number. */
  rows<Row>(text: string, values?: readonly unknown[]): Promise<Row[]>;
  /** How many rows were changed. */
  run(text: string, values?: readonly unknown[]): Promise<number>;
}

/** For a function whose statements must share one transaction. A pool lacks the mark, so it cannot be passed for one. */
export interface Transaction extends Sql {
  readonly isTransaction: true;
}

/** For a statement that always yields a row. */
export async function oneRow<Row>(sql: Sql, text: string, values?: readonly unknown[]): Promise<Row> {
  const [row] = await sql.rows<Row>(text, values);
  if (row === undefined) throw new Error(`no row from: ${text}`);
  return row;
}

export function inNamespace(text: string, namespace: string): string {
  return text.replaceAll('{ns}', `"${namespace}"`);
}

/**
 * The least value of an indexed column among `rows`, or null, by one probe. `min` would read the whole index of a table
 * whose statistics say that it is empty, as a queue's mostly do.
 */
export function leastOf(column: string, rows: string): string {
  return `(select ${column} from {ns}.${rows} order by ${column} limit 1)`;
}

export function sqlState(error: unknown): string | undefined {
  const { code, severity } = (error ?? {}) as { code?: unknown; severity?: unknown };
  return typeof code === 'string' && severity !== undefined ? code : undefined;
}

export async function databaseNow(sql: Sql): Promise<number> {
  return (await oneRow<{ now: number }>(sql, 'select {ns}.now_ms() as now')).now;
}

/** Waits until no other transaction has the lock of this name, and keeps it to the end of this one. */
export async function waitForLock(tx: Transaction, name: string): Promise<void> {
  await tx.run('select pg_advisory_xact_lock(hashtextextended($1, 0))', [name]);
}

/** As `waitForLock`, but answers false at once if another transaction has the lock. */
export async function tryLock(tx: Transaction, name: string): Promise<boolean> {
  const text = 'select pg_try_advisory_xact_lock(hashtextextended($1, 0)) as locked';
  return (await oneRow<{ locked: boolean }>(tx, text, [name])).locked;
}

/** Whether a backend waits for a lock that, through any others, it holds up. The lock table is read only if it waits. */
export async function waitsForItself(sql: Sql, pid: number): Promise<boolean> {
  const text = `with recursive blockers (pid) as (
      select unnest(pg_blocking_pids(pid)) from pg_stat_get_activity($1) where wait_event_type = 'Lock'
      union select unnest(pg_blocking_pids(pid)) from blockers)
    select from blockers where pid = $1 limit 1`;
  return (await sql.rows(text, [pid])).length > 0;
}
