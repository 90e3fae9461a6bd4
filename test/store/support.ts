import pg from 'pg';
import { statementMark } from '../../src/store/installation/guard.js';
import { migrationScript } from '../../src/store/installation/migrate.js';
import { inNamespace } from '../../src/store/pg/sql.js';
import { servers, uniqueNamespace } from '../support/servers.js';

const types = { getTypeParser: (oid) => (oid === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(oid)) };

/** Ripen's tables with no topics. Each `connect()` is a connection of its own, with the store's `Sql` interface. */
export async function tables(finished) {
  const namespace = uniqueNamespace();
  const clients = [];
  async function connect() {
    const client = new pg.Client({ connectionString: servers.databaseUrl, types });
    clients.push(client);
    await client.connect();
    const query = (text, values) => client.query(statementMark() + inNamespace(text, namespace), values);
    return {
      pid: client.processID,
      rows: async (text, values?) => (await query(text, values)).rows,
      run: async (text, values?) => (await query(text, values)).rowCount,
      async insert(table, ...rows) {
        for (const row of rows) {
          const slots = Object.keys(row).map((_, index) => `$${index + 1}`);
          await query(`insert into {ns}.${table} (${Object.keys(row)}) values (${slots})`, Object.values(row));
        }
      },
    };
  }
  const sql = await connect();
  finished(async () => {
    await Promise.all(clients.slice(1).map((client) => client.end()));
    await sql.run('rollback; drop schema {ns} cascade');
    await clients[0].end();
  });
  await sql.run(await migrationScript(namespace));
  await sql.run('insert into {ns}.watermarks values (0, {ns}.now_ms())');
  return { sql, connect };
}

/** How many rows and index entries of Ripen's tables the connection has read, counted within its transaction. */
export async function rowsVisited(sql) {
  const text = `select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows from pg_class
    where relnamespace = '{ns}'::regnamespace`;
  return (await sql.rows(text))[0].rows;
}
