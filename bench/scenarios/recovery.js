// `ripen recover` on an installation whose Kafka has lost everything.
import { jobs, SHAPES } from '../harness/jobs.js';
import { perSecond, rounded } from '../harness/numbers.js';
import { requireNone } from '../harness/trial.js';
import { startRipen } from '../systems/ripen.js';

const DUE_IN_MS = 3 * 3_600_000;
const COPIERS = 2;

/** Each copy has an id, a command id and a due time of its own. */
function copyCatalogRow(trial, count) {
  const share = Math.ceil(count / COPIERS);
  const copy = (_, part) =>
    trial.sql(
      `insert into {ns}.catalog (id, command_id, due_ms, position, kind, tags, payload, details)
       select 'digest:2026-53:' || lpad(n::text, 8, '0'), overlay(command_id placing int4send(n) from 1), due_ms + n,
         position, kind, tags, payload, details
       from (select * from {ns}.catalog order by id limit 1) original, (select generate_series($1::int, $2) as n) numbers`,
      [part * share + 1, Math.min(count, (part + 1) * share)],
    );
  return Promise.all(Array.from({ length: COPIERS }, copy));
}

async function command(ripen, args) {
  const child = ripen.cli(args);
  const watched = await child.watch();
  await child.succeeded();
  return watched;
}

/** Most of the catalog is copies, made in SQL, of a reminder that was really scheduled. All are due within the horizon. */
export async function recover(trial) {
  const count = trial.scaled(10_000_000, 2000);
  const real = Math.min(10_000, count / 2);
  const ripen = await startRipen(trial, { processes: 0 });
  await ripen.scheduleAll(jobs(SHAPES.plain, real, Date.now() + DUE_IN_MS));
  await ripen.stored(real);
  await trial.countDown("the catalog's watermark", async () => 1 - (await trial.count('{ns}.catalog_watermark')));
  await ripen.stopServe('SIGKILL');
  await copyCatalogRow(trial, count - real);
  await trial.sql('analyze {ns}.catalog');

  await ripen.admin.deleteTopics(await ripen.topics(''));
  await command(ripen, ['setup']);
  const preview = await command(ripen, ['recover']);
  const { ms, mb } = await command(ripen, ['recover', '--execute']);

  const digest = async (table) =>
    (await trial.sql(`select count(*)::int as n, sum(hashtext(id) # due_ms) as sum from {ns}.${table}`))[0];
  const [logged, putBack] = await Promise.all(['catalog', 'outbox'].map(digest));
  requireNone({
    'not put back': count - putBack.n,
    'sums of ids and due times that differ': Number(logged.sum !== putBack.sum),
    'losses still on record': await trial.count('{ns}.kafka_loss'),
  });
  return {
    count,
    previewMs: preview.ms,
    recoverS: rounded(ms / 1000, 1),
    recoverPerS: perSecond(count, ms),
    recoverMb: mb,
  };
}
