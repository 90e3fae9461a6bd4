/** Decides whether `setup` may bind a namespace's topics to its database. `runtime/binding.ts` explains the binding. */

import { invalidInput, RipenError } from '../../core/errors.js';
import { printable } from '../../core/input/bad-input.js';
import { LANES } from '../../core/model.js';
import {
  type BoundDatabase,
  bind,
  type Parties,
  readBinding,
  type ThisDatabase,
  thisDatabase,
  wrongDatabase,
} from '../../runtime/binding.js';
import { liftFence } from '../../store/installation/fence.js';
import { wasSetUp } from '../../store/installation/installation.js';
import type { Transaction } from '../../store/pg/sql.js';

interface LeaseOptions {
  rebind?: boolean | undefined;
}

/** Changes nothing. Rejects if the topics are, or may be, another database's. Otherwise returns the one that is bound. */
export async function checkClaim(rt: Parties, { rebind }: LeaseOptions): Promise<BoundDatabase | undefined> {
  // Kafka is asked first. A racing set-up on this database makes its tables before it does anything there.
  const bound = await readBinding(rt);
  const isUnused = !bound && (await areUnused(rt));
  const here = await thisDatabase(rt);
  if (bound ? mayKeep(bound, here) : isUnused || (here.id && (await wasSetUp(rt.db)))) return bound;
  if (rebind) {
    await refuseRunning(rt);
    return bound;
  }
  // That set-up may also have bound them, and made the rest, since the first question.
  const latest = bound ?? (await readBinding(rt));
  if (latest && mayKeep(latest, here)) return latest;
  if (latest) throw latest.id === here.id ? leftOutOfMove(latest, here) : wrongDatabase(rt, latest, here);
  throw new RipenError(
    'invalid-settings',
    `the topics of namespace "${rt.names.namespace}" exist already, and ${printable(here.name, 300)} has never served them. ` +
      'Check DATABASE_URL and RIPEN_NAMESPACE: run `ripen setup` on the database that has. ' +
      'If there is none, run `ripen setup --rebind` here.',
  );
}

/** During a move, or with a fence from one, the id is not enough. The name lets a set-up that failed be repeated. */
function mayKeep(bound: BoundDatabase, here: ThisDatabase): boolean {
  return bound.id === here.id && (bound.fence === here.fence || bound.name === here.name);
}

function leftOutOfMove(bound: BoundDatabase, here: ThisDatabase): RipenError {
  const [there, name] = [bound, here].map((each) => printable(each.name, 300));
  const cause = here.fence
    ? `${name} is fenced, and its namespace has moved to ${there}. Check DATABASE_URL.`
    : `${name} was copied before ${there} was fenced, and may lack commands. Copy that again.`;
  return new RipenError('invalid-settings', `${cause} To use this one as it is, add --rebind.`);
}

/** Needs the tables and the binding's topic. Returns the database's name if it was not bound before. */
export async function claimTopics(
  rt: Parties & { db: Transaction },
  options: LeaseOptions,
): Promise<string | undefined> {
  const bound = await checkClaim(rt, options);
  const { id, name, fence } = await thisDatabase(rt);
  if (id === undefined)
    throw new RipenError('not-set-up', `table "${rt.names.namespace}".migrations has lost its first row. Restore it.`);
  // A copy at a new address is recorded too, so that refusals name the address in use.
  if (bound?.id !== id || bound.name !== name || bound.fence) await bind(rt, { id, name }, bound);
  if (fence) await liftFence(rt.db);
  return bound?.id === id ? undefined : name;
}

/**
 * Whether the topics are absent, or were made from the printed script and never served. Topics without the binding's
 * own are an earlier release's, whose database may hold reminders even if they are empty.
 */
async function areUnused({ kafka: { admin }, names }: Parties): Promise<boolean> {
  const served = LANES.flatMap((lane) => [names.final(lane), names.ready(lane)]);
  const found = await admin.describeTopics([names.binding, names.schedule, ...served]);
  if (found[0]?.topic !== names.binding) return found.length === 0;
  const partitions = found
    .filter(({ topic }) => served.includes(topic))
    .flatMap(({ topic, partitions }) => partitions.map(({ partition }) => ({ topic, partition })));
  if (found.length === 1) return true;
  const [ends, routed] = await Promise.all([admin.offsets(partitions, 'end'), admin.commits(names.routerGroup)]);
  return routed.length === 0 && ends.every(({ offset }) => offset === 0);
}

async function refuseRunning({ kafka, names }: Parties): Promise<void> {
  const groups = [names.routerGroup, names.tierGroup, names.catalogGroup, names.releaseGroup('ordinary')];
  const [running] = [...(await kafka.admin.groupMembers(groups))].find(([, members]) => members > 0) ?? [];
  if (running === undefined) return;
  throw invalidInput(
    'rebind',
    `rebind must wait: group "${running}" has members. Stop every \`ripen serve\` and consumer first.`,
  );
}
