/** What the harness keeps in Postgres beside a namespace, and how it reads the evidence back. */

/** Advisory locks that every insert of an effect, or of a mark, passes through. Holding one stalls those inserts. */
export const GATES = { effects: 7001, marks: 7002 };

const ms = (time) => `floor(extract(epoch from ${time}) * 1000)::float8`;

export function auditOf(pool, ns) {
  const audit = `${ns}_audit`;
  const rows = async (text, values) => (await pool.query(text, values)).rows;
  const number = async (text, values) => Number(Object.values((await rows(text, values))[0])[0]);
  return {
    schema: audit,
    // The janitor prunes the ledger within the run, so a trigger keeps what it deletes.
    create: (groups) =>
      pool.query(`
        create schema ${audit};
        create table ${audit}.effects (
          group_name text, id text collate "C", version int, due_ms bigint, attempt int, part text default 'first', note text,
          at timestamptz default clock_timestamp(), xact xid8 default pg_current_xact_id(),
          setting text default current_setting('faults.setting', true));
        create index on ${audit}.effects (id) where id like 'probe-%';
        create table ${audit}.counters as select unnest('{${groups}}'::text[]) as group_name, 0 as total;
        create table ${audit}.pruned (like ${ns}.ledger);
        create function ${audit}.keep() returns trigger language plpgsql
          as $$ begin insert into ${audit}.pruned select * from gone; return null; end $$;
        create trigger keep after delete on ${ns}.ledger referencing old table as gone execute function ${audit}.keep();
        create function ${audit}.gate() returns trigger language plpgsql
          as $$ begin perform pg_advisory_xact_lock_shared(tg_argv[0]::bigint); return null; end $$;
        create trigger gate before insert on ${audit}.effects execute function ${audit}.gate(${GATES.effects});
        create trigger gate before insert on ${ns}.marks execute function ${audit}.gate(${GATES.marks});`),
    drop: () => pool.query(`drop schema if exists ${audit}, ${ns} cascade`),

    probeEffects: (ids) =>
      number(`select count(*) from ${audit}.effects where id like 'probe-%' and id = any($1)`, [ids]),
    effectCount: () => number(`select count(*) from ${audit}.effects`),
    prunedCount: () => number(`select count(*) from ${audit}.pruned`),

    async tables() {
      const tables = await rows(
        `select tablename as name, pg_total_relation_size(format('%I.%I', schemaname, tablename))::float8 as bytes
         from pg_tables where schemaname = $1`,
        [ns],
      );
      for (const table of tables) table.rows = await number(`select count(*) from ${ns}.${table.name}`);
      return tables;
    },

    /** From one snapshot. */
    async read() {
      const results = await pool.query(`
        begin isolation level repeatable read;
        select group_name as "group", id, version, due_ms::float8 as "dueMs", ${ms('at')} as "atMs",
          attempt, part, note, xact, setting from ${audit}.effects;
        select name as "group", id, due_ms::float8 as "dueMs", ${ms('recorded_at')} as "atMs", outcome,
            attempts as attempt
          from (table ${ns}.ledger union all table ${audit}.pruned) l join ${ns}.groups using (group_no);
        select name as "group", id, kind, reason, error, encode(value, 'escape') as value
          from ${ns}.dead_letters left join ${ns}.groups using (group_no);
        select kind, message from ${ns}.alarms;
        commit`);
      const [, written, ledger, dead, alarms] = results.map((result) => result.rows);
      const effects = written.filter(({ part }) => part === 'first');
      return { effects, parts: written.filter(({ part }) => part !== 'first'), ledger, dead, alarms };
    },
  };
}
