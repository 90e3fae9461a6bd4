/** Lets a service's own handlers honour the cancels that it has committed, whether or not they were relayed in time. */
import { RipenError } from '../../core/errors.js';
import { CANCEL_NOTICE_MS } from '../../core/flow/marks.js';
import { type ServiceCancel, ServiceCancels, subjectOf, subjectsOf } from '../../core/flow/service-cancels.js';
import { quote } from '../../core/input/bad-input.js';
import { readOutboxRow } from '../../runtime/service-commands.js';
import { readMarksLeft } from '../../store/delivery/services.js';
import type { Sql } from '../../store/pg/sql.js';
import { readCancelRows } from '../../store/service/outbox.js';
import type { ConsumerContext } from '../context.js';
import type { Work } from '../outcomes/work.js';

// What was relayed this long before a due time, release has judged. The minute is room for a wrong clock.
const JUDGED_BEFORE_MS = CANCEL_NOTICE_MS + 60_000;

/** Ends the works that are cancelled. Rejects while that cannot be told, and is then to be called again. */
export async function honourCancels(context: ConsumerContext, service: Sql, works: readonly Work[]): Promise<void> {
  if (works.length === 0 || context.group.settings.observes) return;
  const subjects = new Set(works.flatMap(({ delivery }) => subjectsOf(delivery)));
  const firstDueAt = works.reduce((first, { delivery }) => Math.min(first, delivery.dueAt), Infinity);
  const found: ServiceCancel[] = [];
  for (const row of await readCancelRows(service, [...subjects], firstDueAt - JUDGED_BEFORE_MS)) {
    const { commands } = await readOutboxRow(context.wire, row);
    const { seq, atMs, relayedMs } = row;
    for (const command of commands) if (subjectOf(command) !== undefined) found.push({ command, seq, atMs, relayedMs });
  }
  if (found.length === 0) return;
  const commands = found.map(({ command }) => command);
  const cancels = new ServiceCancels(found, await readMarksLeft(context.db, commands));
  for (const work of works.filter(({ isRestored }) => !isRestored)) {
    const verdict = cancels.judge(work.delivery);
    if (verdict === 'cancelled') work.cancel();
    else if (verdict === 'undecided') {
      throw new RipenError('timeout', `a replace of ${quote(work.delivery.id)} has yet to reach the router.`);
    }
  }
}
