import pg from 'pg';
import { Database } from '../../src/store/pg/database.js';
import { servers, uniqueNamespace } from '../support/servers.js';

export const SMALL = { partitions: 1, tiers: ['5s'] };
export const SILENT = { debug() {}, info() {}, warn() {}, error() {} };

/** A database of its own, owned by a role of the same name, which `url` logs in as. */
export async function ownDatabase(finished, name = uniqueNamespace()) {
  const admin = new pg.Pool({ connectionString: servers.databaseUrl });
  await admin.query(`create role ${name} login password 'unused-in-tests'`);
  await admin.query(`create database ${name} owner ${name}`);
  const url = Object.assign(new URL(servers.databaseUrl), {
    username: name,
    password: 'unused-in-tests',
    pathname: name,
  }).href;
  const pool = new pg.Pool({ connectionString: url }).on('error', () => {});
  finished(async () => {
    await pool.end();
    await admin.query(`drop database ${name} with (force)`);
    await admin.query(`drop role ${name}`);
    await admin.end();
  });
  return { name, url, admin, pool, sql: async (text, values?) => (await pool.query(text, values)).rows };
}

export function openDatabase(finished, url, poolSize = 2) {
  const db = new Database({ url, namespace: 'none', poolSize, log: SILENT });
  finished(() => db.close());
  return db;
}
