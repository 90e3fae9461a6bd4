// What every demo needs. `npm run example` provides the settings.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { connect } from 'ripen';

export const ripen = await connect();
export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 3 });
export const rows = async (text) => (await pool.query(text)).rows;

const startedAt = Date.now();

export function say(line) {
  console.log(`${((Date.now() - startedAt) / 1000).toFixed(1).padStart(5)}s  ${line}`);
}

export async function until(condition) {
  while (!(await condition())) await sleep(100);
}

export async function finish() {
  await ripen.close();
  await pool.end();
}
