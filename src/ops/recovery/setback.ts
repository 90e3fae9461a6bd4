/** Recovery from Ripen's own database having gone back in time. `runtime/lineage.ts` says how that is noticed. */
import { invalidInput, RipenError } from '../../core/errors.js';
import { bind, requireBinding, thisDatabase } from '../../runtime/binding.js';
import type { Runtime } from '../../runtime/context.js';
import { findLost, findRival, type Lost, lineageOf, recordLoss } from '../../runtime/lineage.js';
import { readersOf } from '../../runtime/ready.js';
import { readGroups } from '../../store/admin/groups.js';
import { readRereading } from '../../store/recovery/progress.js';
import { findGap, groupsAwaitingDecision, readGaps, SHORT_GAP_MS, saveDecision } from '../../store/recovery/servers.js';
import { requireGroup } from '../groups.js';
import { type Finding, iso, type Progress, type RecoveryOptions } from './finding.js';

const FOLLOW_EVERY_MS = 500;

export async function findSetback(rt: Runtime, { group, assumeDone = false }: RecoveryOptions): Promise<Finding[]> {
  const { db, kafka, names } = rt;
  if (group !== undefined) await requireGroup(rt, { group });
  const groups = (await readGroups(db)).map(({ name }) => name);
  const readers = [...names.scheduleReaders, ...groups.flatMap((name) => readersOf(rt, name))];
  const rival = await findRival(rt, readers, (await lineageOf(rt).current()).name);
  if (rival) {
    const cause = `the members of group "${rival}" are using another server of this database, so this one is a copy`;
    throw new RipenError(
      'invalid-settings',
      `${cause}. Check DATABASE_URL. If it is to replace that one, stop them first.`,
    );
  }
  const unnoticed: (Lost & { reader: string })[] = [];
  for (const reader of readers) {
    const lost = await findLost(rt, reader, await kafka.admin.committed(reader));
    if (lost) unnoticed.push({ ...lost, reader });
  }
  const lastMs = Math.max(0, ...unnoticed.map(({ atMs }) => atMs));
  const gap = unnoticed.length > 0 ? await findGap(db, lastMs) : (await readGaps(db)).at(-1);
  const throughMs = Math.max(gap?.throughMs ?? 0, lastMs);
  const isNewlyLong = gap && unnoticed.length > 0 && throughMs - gap.fromMs >= SHORT_GAP_MS && gap.throughMs === null;
  const undecided = (isNewlyLong ? groups : await groupsAwaitingDecision(db)).filter(
    (name) => name === (group ?? name),
  );
  const rereading = await readRereading(db);
  if (assumeDone && undecided.length === 0) {
    throw invalidInput('assume-done', 'assume-done has nothing to decide: no group waits with its outside effects.');
  }
  if (!gap || unnoticed.length + rereading.length + undecided.length === 0) return [];

  const records =
    unnoticed.flatMap(({ stretches }) => stretches).reduce((sum, { from, to }) => sum + to - from, 0) +
    rereading.reduce(
      (sum, { reader, done, total }) => sum + (unnoticed.some((each) => each.reader === reader) ? 0 : total - done),
      0,
    );
  const effects = assumeDone
    ? 'take the outside effects of that time as done. What was already pending then is attempted all the same'
    : 'make the outside effects of that time again, under their idempotency keys';
  const plan = [
    `Read ${records} records of Kafka again, which restores cancels, waiting reminders and the effects in this database.`,
    ...undecided.map((name) => `Group "${name}": ${effects}.`),
    'Commands that were sent in a transaction or by SQL in that time cannot be had back, nor can what operators did.',
  ];

  async function execute(progress: Progress, signal: AbortSignal): Promise<string> {
    for (const lost of unnoticed) await recordLoss(rt, lost.atMs, lost);
    const [bound, here] = await Promise.all([requireBinding(rt), thisDatabase(rt)]);
    if (unnoticed.length > 0 && bound.name !== here.name) await bind(rt, { ...bound, name: here.name }, bound);
    await saveDecision(db, undecided, assumeDone);
    const stopped = await follow(rt, progress, signal);
    const start = stopped.length > 0 ? `Start the processes of ${stopped.join(', ')}, which then read again. ` : '';
    return `${start}Once you have dealt with what cannot be had back, run \`ripen dismiss alarms --execute\`.`;
  }
  return [
    { title: `Ripen's database went back in time, from ${iso(throughMs)} to ${iso(gap.fromMs)}.`, plan, execute },
  ];
}

/** Waits for the readers that are running, and returns those that are not. */
async function follow({ clock, db, kafka }: Runtime, progress: Progress, signal: AbortSignal): Promise<string[]> {
  for (let most = 0; ; await clock.sleep(FOLLOW_EVERY_MS, signal)) {
    const rereading = await readRereading(db);
    const members = await kafka.admin.groupMembers(rereading.map(({ reader }) => reader));
    const left = rereading.reduce((sum, { done, total }) => sum + total - done, 0);
    most = Math.max(most, left);
    progress(most - left, most);
    if (signal.aborted || [...members.values()].every((count) => count === 0)) return [...members.keys()];
  }
}
