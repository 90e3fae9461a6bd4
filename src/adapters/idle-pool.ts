import pg from 'pg';

/** For an ORM whose own pool is not pg's. This one connects only when it is used, and keeps no process alive. */
export function idlePool(settings: pg.PoolConfig): pg.Pool {
  return new pg.Pool({ ...settings, allowExitOnIdle: true }).on('error', () => {});
}
