import { moveParked } from '../../dist/store/flow/parked.js';
import { check, timed, warmUp } from '../harness/burst.js';
import { jobs, SHAPES } from '../harness/jobs.js';
import { median, rounded } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { idlePercent, peakMb, residentMb } from '../harness/usage.js';
import { startRipen, WITHOUT_CATALOG } from '../systems/ripen.js';

const HOUR_MS = 3_600_000;

/** With `more`, the same fill then grows tenfold. */
export const waiting = (more) => async (trial) => {
  const count = trial.scaled(1_000_000);
  const due = Date.now() + 3 * HOUR_MS;
  const ripen = await startRipen(trial);
  await warmUp(trial, ripen, 10);
  await ripen.scheduleAll(jobs(SHAPES.plain, count, due));
  await ripen.stored(count);
  const { pid } = ripen.serve;
  const figures = {
    count,
    idlePercent: await idlePercent(trial, ripen.serve),
    serveMb: residentMb(pid),
    peakMb: peakMb(pid),
  };
  if (more) {
    await ripen.scheduleAll(jobs(SHAPES.plain, 9 * count, due, count));
    await ripen.routed();
    Object.assign(figures, { tenfoldServeMb: residentMb(pid), tenfoldPeakMb: peakMb(pid) });
    // The catalog has minutes of writing left, which is not the cost of waiting.
    await ripen.stopServe();
    ripen.startServe(WITHOUT_CATALOG);
    figures.tenfoldIdlePercent = await idlePercent(trial, ripen.serve);
    figures.tenfoldIdleMb = residentMb(ripen.serve.pid);
  }
  await check(trial, ripen, 0);
  return figures;
};

/** Times the scanner's own statement, with nothing to move and with `batch` rows. */
async function scanCost(trial, db, batch) {
  await trial.sql('analyze {ns}.parked, {ns}.catalog');
  const [empty, moving] = [[], []];
  const scan = (expected) => timed(async () => requireNone({ 'not moved': expected - (await moveParked(db, batch)) }));
  for (let round = 0; round < 3; round++) {
    empty.push(await scan(0));
    await trial.sql(
      `update {ns}.parked set due_ms = {ns}.now_ms() + ${HOUR_MS}
       where id in (select id from {ns}.parked where id >= 'digest:' order by id limit $1)`,
      [batch],
    );
    moving.push(await scan(batch));
  }
  return [rounded(median(empty)), rounded(median(moving))];
}

/** The bulk of the rows are copies, made in SQL, of reminders that were really scheduled and parked. */
export async function parked(trial) {
  const count = trial.scaled(5_000_000, 1000);
  const real = trial.scaled(20_000);
  const ripen = await startRipen(trial);
  await ripen.scheduleAll(jobs(SHAPES.plain, real, Date.now() + 30 * 24 * HOUR_MS));
  await ripen.stored(real);
  await ripen.stopServe();
  const { db } = await ripen.connections.runtime();
  const batch = Math.floor(real / 10);
  const [smallEmptyScanMs, smallMovingScanMs] = await scanCost(trial, db, batch);

  const copies = count - (await trial.count('{ns}.parked'));
  const copy = (table, columns) =>
    trial.sql(
      `insert into {ns}.${table} (id, due_ms, ${columns})
       select 'copy:' || lpad(n::text, 8, '0'), due_ms + n, ${columns}
       from (select * from {ns}.${table} order by id desc limit 1) original, generate_series(1, $1::int) n`,
      [copies],
    );
  await Promise.all([
    copy('parked', 'command_id, position, kind, tags, lane, body'),
    copy('catalog', 'command_id, position, kind, tags, payload, details'),
  ]);
  requireNone({ 'not parked': count - (await trial.count('{ns}.parked')) });
  const [emptyScanMs, movingScanMs] = await scanCost(trial, db, batch);

  const shows = [];
  // The first call also loads code and connects.
  await ripen.client.get(SHAPES.plain(0).id);
  for (let index = real - 20; index < real; index++) {
    const { id } = SHAPES.plain(index);
    const show = async () => {
      const story = JSON.stringify((await ripen.client.get(id)) ?? null);
      requireNone({ 'not shown': story.includes('"digest"') ? 0 : 1 });
    };
    shows.push(await timed(show));
  }
  const showMs = rounded(Math.max(...shows));
  return { count, smallEmptyScanMs, emptyScanMs, smallMovingScanMs, movingScanMs, showMs };
}
