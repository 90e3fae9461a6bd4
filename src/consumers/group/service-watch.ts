/**
 * Notices that a service's database has gone back in time, and so lost effects that the ledger calls delivered. A
 * database loses its latest commits first. So it is enough to look for the latest effects: those of this process since
 * its last look, and one that Ripen's database keeps for a process that starts later.
 */
import { keepRunning } from '../../runtime/loops.js';
import { raiseAlarm } from '../../store/installation/alarms.js';
import { noteLostEffects, readWitness, saveWitness } from '../../store/recovery/services.js';
import { findKeys, latestEffectBefore } from '../../store/service/inbox.js';
import type { ConsumerContext } from '../context.js';
import type { Home } from './home.js';

const LOOK_MS = { busy: 1000, idle: 5000 };

export function watchService(context: ConsumerContext, home: Home): Promise<void> {
  const { clock, db, group, log, signal } = context;
  const { groupNo, name } = group.settings;
  let lookedAt = -Infinity;
  return keepRunning(context, "look for the service's latest effects", async () => {
    if (lookedAt > -Infinity) await clock.sleep(LOOK_MS.busy, signal);
    const recent = [...group.witnesses];
    if (recent.length === 0 && Math.abs(clock.now() - lookedAt) < LOOK_MS.idle) return;
    const kept = await readWitness(db, groupNo, home.id);
    const witnesses = kept ? [kept, ...recent] : recent;
    const found = await findKeys(
      home.db,
      name,
      witnesses.map(({ key }) => key),
    );
    const missing = witnesses.filter(({ key }) => !found.has(key));
    if (missing.length > 0) {
      const lastMs = await latestEffectBefore(home.db, Math.min(...missing.map(({ atMs }) => atMs)));
      const lost = await noteLostEffects(db, groupNo, lastMs);
      const [from, through] = [lost.fromMs, lost.throughMs].map((ms) => new Date(ms).toISOString());
      const message = `the database of group "${name}" went back in time, and has lost effects from between ${from} and ${through}.`;
      await raiseAlarm(db, { kind: 'setback', subject: `group ${name}`, message });
      log.error({ group: name }, `${message} Run \`ripen recover\`.`);
    }
    const latest = witnesses.findLast(({ key }) => found.has(key));
    if (latest !== kept) await saveWitness(db, groupNo, home.id, latest);
    group.witnesses.splice(0, recent.length);
    lookedAt = clock.now();
  });
}
