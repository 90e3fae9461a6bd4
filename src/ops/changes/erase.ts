/**
 * `erase` cancels the reminders of an id or a tag, and removes their payloads, headers and error texts from Postgres.
 * Copies stay in Kafka for a while, and a lagging catalog, a slow group or a replay will meet them. So the steps are:
 *
 * 1. Send a cancel that `erases`. The router stores its mark, and a row in `erasures` with its position. From then on no
 *    writer stores the content, and a group that reads such a reminder records it as cancelled, without a call to its
 *    handler. See store/flow/erasures.ts.
 * 2. Wait until the full watermark has passed it. Nothing that it stops is then released, retried or parked again.
 * 3. Clear the tables: see clearing.ts.
 *
 * The command is what counts. If its sender gets no further, or a restored database reads it again, the router clears.
 */

import { RipenError } from '../../core/errors.js';
import type { ErasureTarget } from '../../core/flow/erasure.js';
import { LAST_POSITION } from '../../core/flow/position.js';
import { type EraseReport, eraseReport } from '../../core/history/erase-report.js';
import type { Command } from '../../core/model.js';
import type { Sink } from '../../producers/producer.js';
import type { Runtime } from '../../runtime/context.js';
import { liveProcesses } from '../../store/admin/doctor.js';
import { rehearseErasing } from '../../store/admin/erasing.js';
import { readErasures } from '../../store/flow/erasures.js';
import { readInstallation } from '../../store/installation/installation.js';
import { databaseNow } from '../../store/pg/sql.js';
import { ALIVE_WITHIN_MS } from '../lag/groups.js';
import { requireRoles, untilApplied } from './catching-up.js';
import { clearErased, type Findings, findErasable } from './clearing.js';

const WAY_OUT = 'The erasure is sent, and the router finishes it when it can. Run it again for a report.';
// Ample for the janitor's round, and for the brokers' own.
const CLEAN_UP_MS = 3_600_000;
// Long enough for the brokers' clocks to move on.
const TICK_MS = 2;

export async function previewErasure(rt: Runtime, target: ErasureTarget): Promise<EraseReport> {
  return report(rt, false, await findErasable(rt, { ...target, through: LAST_POSITION }));
}

/** Step 1, unless this role could not finish it. */
export async function sendErasure(rt: Runtime, send: Sink, cancel: Command): Promise<void> {
  await rt.db.transaction(rehearseErasing);
  await requireRoles(rt, 'erase', ['router', 'relay']);
  await send([{ ...cancel, erases: true }]);
  // An erasure by tag reaches as far as its latest copy, so the next call must come after that in every partition.
  await rt.clock.sleep(TICK_MS);
}

/** Steps 2 and 3. */
export async function finishErasure(rt: Runtime, target: ErasureTarget): Promise<EraseReport> {
  await untilApplied(rt, await databaseNow(rt.db), WAY_OUT);
  const stored = await readErasures(rt.db, [{ id: target.name, tags: [] }]);
  const erasure = stored.find(({ scope }) => scope === target.scope);
  if (!erasure) throw new RipenError('not-set-up', 'the router has not stored the erasure. Run `ripen doctor`.');
  return report(rt, true, await clearErased(rt, erasure, WAY_OUT));
}

async function report(rt: Runtime, executed: boolean, findings: Findings): Promise<EraseReport> {
  const goneAfterMs = await keptInKafkaMs(rt);
  const goneFromKafkaBy = goneAfterMs === undefined ? null : new Date(rt.clock.now() + goneAfterMs);
  return eraseReport({ executed, ...findings, goneFromKafkaBy });
}

/**
 * How much longer Kafka may keep a copy of a reminder that is cancelled now. `schedule` and `ready` keep it for the
 * history, and a tier until it is due. Its file then goes with the youngest record in it. Undefined if no janitor runs.
 */
async function keptInKafkaMs({ db, kafka, names }: Runtime): Promise<number | undefined> {
  if (!(await liveProcesses(db, ALIVE_WITHIN_MS)).some(({ roles }) => roles.includes('janitor'))) return undefined;
  const { ladder, historyMs, longestHorizonMs } = await readInstallation(db);
  const configs = await kafka.admin.topicConfigs(names.allTopics(ladder));
  const segmentMs = Math.max(...[...configs.values()].map((config) => Number(config['segment.ms'] ?? 0)));
  return Math.max(historyMs, longestHorizonMs) + segmentMs + CLEAN_UP_MS;
}
