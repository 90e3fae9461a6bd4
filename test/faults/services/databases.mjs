/** Each service's own Postgres server behind a proxy, and the gate in Ripen's. */
import { startDatabase } from '../rig/database.mjs';

/** An advisory lock that a transaction passes through as it commits a `delivered` row of the ledger. */
export const LEDGER_GATE = 7003;

const SETTINGS = { shared_buffers: '32MB', autovacuum_naptime: '5s', max_wal_size: '64MB' };
const ms = (time) => `floor(extract(epoch from ${time}) * 1000)::float8`;

export async function startServiceDatabase(build, service) {
  const database = await startDatabase(build, SETTINGS);
  const { pool } = database;
  // No unique key, so that a repeat shows.
  await pool.query(`
    create table sent (id text, kind text, due_ms bigint);
    create table cancels (id text);
    create table effects (id text, failure text, at timestamptz default clock_timestamp());
    create index on effects (id) where id like 'probe-%'`);
  const rows = async (text, values) => (await pool.query(text, values)).rows;
  return {
    ...database,
    hasEffects: async (ids) =>
      (await rows(`select distinct id from effects where id like 'probe-%' and id = any($1)`, [ids])).length ===
      ids.length,
    effects: () => rows(`select $1::text as "group", id, failure, ${ms('at')} as "atMs" from effects`, [service]),
    sent: () => rows('select $1::text as service, id, kind, due_ms::float8 as "dueMs" from sent', [service]),
    cancels: () => rows('select id from cancels'),
  };
}

export function gateLedger(pool, ns) {
  return pool.query(`
    create function ${ns}.gate() returns trigger language plpgsql
      as $$ begin perform pg_advisory_xact_lock_shared(${LEDGER_GATE}); return null; end $$;
    create constraint trigger gate after insert or update on ${ns}.ledger initially deferred
      for each row when (new.outcome = 'delivered') execute function ${ns}.gate()`);
}
