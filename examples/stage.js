// What every demo needs. `npm run example` provides the settings.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { connect } from 'ripen';

export const ripen = await connect();
export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 3 });
export const rows = async (text) => (await pool.query(text)).rows;

const startedAt = Date.now();
const cleanups = [() => ripen.close(), () => pool.end()];

export function say(line) {
  console.log(`${((Date.now() - startedAt) / 1000).toFixed(1).padStart(5)}s  ${line}`);
}

export async function until(condition) {
  while (!(await condition())) await sleep(100);
}

/** Adds a step for the end. The last to be added is the first to run. */
export const afterwards = (cleanup) => cleanups.unshift(cleanup);

/** Plays a story to its end, or until SIGINT or SIGTERM. Either way, the work in hand finishes before the exit. */
export async function play(story) {
  const interrupted = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
  try {
    await Promise.race([story(), interrupted]);
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
  // An interrupted story would go on waiting.
  process.exit();
}
