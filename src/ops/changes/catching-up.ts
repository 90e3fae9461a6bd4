/** `reschedule` and `erase` act on what Postgres knows, so they first wait for it to hear of what Kafka has acknowledged. */

import { RipenError } from '../../core/errors.js';
import type { Role } from '../../core/roles.js';
import { catalogGoal } from '../../runtime/catalog-goal.js';
import type { Runtime } from '../../runtime/context.js';
import { liveProcesses } from '../../store/admin/doctor.js';
import { readWatermark } from '../../store/flow/watermarks.js';
import type { Sql } from '../../store/pg/sql.js';
import { endOfOutbox } from '../../store/service/outbox.js';
import { ALIVE_WITHIN_MS } from '../lag/groups.js';

const PATIENCE_MS = 30_000;
const POLL_MS = 50;

/** Refuses unless these roles are running. */
export async function requireRoles({ db }: Runtime, verb: string, needed: readonly Role[]): Promise<void> {
  const processes = await liveProcesses(db, ALIVE_WITHIN_MS);
  const missing = needed.filter((role) => !processes.some(({ roles }) => roles.includes(role)));
  if (missing.length > 0) {
    const cause = `${verb} needs the ${new Intl.ListFormat('en-GB').format(missing)}, which no process is running`;
    throw new RipenError('not-set-up', `${cause}. Run \`ripen serve --roles ${missing.join(',')}\`.`);
  }
}

/** Polls until `isDone`. `otherwise` is the message if that takes too long. */
export async function waitFor({ clock }: Runtime, isDone: () => Promise<boolean>, otherwise: string): Promise<void> {
  const deadline = clock.now() + PATIENCE_MS;
  while (!(await isDone())) {
    if (clock.now() > deadline) throw new RipenError('timeout', otherwise);
    await clock.sleep(POLL_MS);
  }
}

/** Resolves when Kafka has every command that is committed in a service's own outbox now. */
export async function untilRelayed(rt: Runtime, serviceDb: Sql): Promise<void> {
  const last = await endOfOutbox(serviceDb, 'max');
  if (last === null) return;
  const isRelayed = async () => ((await endOfOutbox(serviceDb, 'min')) ?? Infinity) > last;
  await waitFor(
    rt,
    isRelayed,
    "the service's outbox is not being relayed: see `ripen lag`. Nothing was done, so try again.",
  );
}

/** Resolves when the router and the relay have applied every command up to that time. */
export function untilApplied(rt: Runtime, throughMs: number, wayOut: string): Promise<void> {
  const isApplied = async () => (await readWatermark(rt.db)) >= throughMs;
  return waitFor(rt, isApplied, `the router or the relay is behind: see \`ripen lag\`. ${wayOut}`);
}

/** Resolves when the catalog has read all that is on `schedule` now. The relay logs its own commands as it applies them. */
export async function untilCatalogued(rt: Runtime, wayOut: string): Promise<void> {
  await waitFor(rt, await catalogGoal(rt), `the catalog is behind: see \`ripen lag\`. ${wayOut}`);
}
