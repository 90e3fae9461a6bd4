/** The checks of a service's own database. */
import { SERVICE_SKEW_MS } from '../../core/flow/service-cancels.js';
import { quote } from '../../core/input/bad-input.js';
import { formatDuration } from '../../core/input/duration.js';
import { readServerFacts, serverTimeMs } from '../../store/admin/doctor.js';
import type { Sql } from '../../store/pg/sql.js';
import { missingRights } from '../../store/service/grants.js';
import { readOutboxFigures } from '../../store/service/outbox.js';
import type { Service } from '../../store/service/service.js';
import { DEFAULT_MAX_MS } from '../lag/lag.js';
import { ok, orOk, problem, type Result, some } from './finding.js';
import { checkDurability, checkSearchPath } from './postgres.js';

/** `ripen` is Ripen's own database, if that answers. */
export async function checkService(service: Service, ripen: Sql | undefined): Promise<Result[]> {
  const { db } = service;
  const identity = await service.identify();
  if (identity.is === 'ripen') return [ok("the service's database is Ripen's own.")];
  const lacking = await missingRights(db);
  if (lacking.length > 0) {
    const fix = 'Grant it what `ripen setup --print sql --role NAME` lists for this database.';
    return [problem(`the service's role lacks ${some(lacking)}.`, fix)];
  }
  const results = [...(await checkDurability(db)), ...(await checkSearchPath(db))].filter(
    ({ status }) => status !== 'ok',
  );
  if ((await readServerFacts(db)).standby) {
    results.push(problem("the service's database is a standby.", 'Point RIPEN_SERVICE_DATABASE_URL at the primary.'));
  }
  const { overdueMs } = await readOutboxFigures(db);
  if (overdueMs > DEFAULT_MAX_MS) {
    const fix = 'Start the service or `ripen relay`. If one runs, read its log.';
    results.push(problem(`a command has waited in the service's outbox for ${formatDuration(overdueMs)}.`, fix));
  }
  const skewMs = ripen ? await leastSkewMs(db, ripen) : 0;
  if (skewMs > SERVICE_SKEW_MS) {
    const message = `the clock of the service's database is ${formatDuration(skewMs)} off Ripen's, which shifts every delay.`;
    results.push(problem(message, 'Synchronize both clocks with NTP.'));
  }
  return orOk(
    results,
    `the database of service ${quote(identity.name)} is prepared, and no command is stuck in its outbox.`,
  );
}

async function leastSkewMs(service: Sql, ripen: Sql): Promise<number> {
  const fromMs = await serverTimeMs(ripen);
  const serviceMs = await serverTimeMs(service);
  return Math.max(fromMs - serviceMs, serviceMs - (await serverTimeMs(ripen)), 0);
}
