/**
 * A group's home is the database in which its effects commit: Ripen's, or a service's own. It is recorded, because each
 * database knows only of its own effects, and a group that wandered between two could make one in each.
 *
 * What sort of consumer it has is recorded too. A group's processes share its deliveries, so a `ripen consume` that
 * joined a program's group would take some of them, and their effects would never happen.
 */
import { invalidInput, RipenError } from '../../core/errors.js';
import { quote } from '../../core/input/bad-input.js';
import type { Runtime } from '../../runtime/context.js';
import { hasMembers } from '../../runtime/ready.js';
import { type ConsumerSort, readConsumer, readGroupState } from '../../store/delivery/groups.js';
import { moveGroup, readGroupHome } from '../../store/delivery/services.js';
import { identifyDatabase } from '../../store/installation/installation.js';
import type { Database } from '../../store/pg/database.js';
import { noteGroups } from '../../store/service/schema.js';
import type { Service } from '../../store/service/service.js';

export interface Home {
  id: string;
  name: string;
  db: Database;
}

/** Undefined for Ripen's own database. */
export async function findHome(rt: Runtime, service: Service | undefined): Promise<Home | undefined> {
  if (!service) return undefined;
  const identity = await service.identify();
  if (identity.is === 'service') {
    await noteGroups(service.db);
    return { ...identity, db: service.db };
  }
  if (identity.id === (await identifyDatabase(rt.db)).id) return undefined;
  const message = "the service's database belongs to another installation of Ripen.";
  throw new RipenError('invalid-settings', `${message} Check RIPEN_SERVICE_DATABASE_URL and DATABASE_URL.`);
}

/** Rejects if the group has had another home, unless it has `moved`. */
export async function checkHome(
  { db }: Runtime,
  group: { name: string; groupNo: number; moved?: boolean | undefined },
  home: Home | undefined,
): Promise<void> {
  const before = await readGroupHome(db, group.groupNo);
  const here = { id: home?.id ?? null, name: home?.name ?? null };
  if (before.id === here.id) return;
  if (group.moved) return moveGroup(db, group.groupNo, here.id);
  throw new RipenError(
    'invalid-settings',
    `group "${group.name}" commits its effects in ${describe(before)}, and this process would use ${describe(here)}. ` +
      'Check RIPEN_SERVICE_DATABASE_URL and the name of the group. If the group has moved, stop its other processes ' +
      'and start it once with `moved: true`, or `--moved`.',
  );
}

const CONSUMERS: Record<ConsumerSort, string> = {
  program: "a program's handlers",
  pull: 'workers that pull',
  printer: '`ripen consume`, which prints them',
  webhook: 'a webhook',
};

/** Rejects if this process would take deliveries from another sort of consumer. */
export async function checkConsumer(
  rt: Runtime,
  group: {
    name: string;
    groupNo: number;
    consumer: ConsumerSort;
    kinds: readonly string[];
    moved: boolean | undefined;
  },
): Promise<void> {
  const { name, groupNo, consumer, kinds } = group;
  const recorded = await readConsumer(rt.db, groupNo);
  if (recorded === consumer) return;
  // A program has its own effects in mind, and may well replace a webhook one process at a time.
  const isCommand = consumer === 'printer' || consumer === 'webhook';
  if (!isCommand && recorded !== 'printer') return;
  // With nothing recorded, a command that names just the group's own kinds is taken to be its own.
  const own = recorded === null ? (await readGroupState(rt.db, groupNo)).kinds : [];
  if (own.length === kinds.length && kinds.every((kind) => own.includes(kind))) return;
  const isLive = await hasMembers(rt, name);
  if (!isLive && (group.moved || recorded === 'printer')) return;
  const cause = `the deliveries of group "${name}" go to ${CONSUMERS[recorded ?? 'program']}, and this process would take some of them.`;
  const way = isCommand
    ? 'To watch reminders, run `ripen tail`. To take the group over, stop its processes and add --moved.'
    : 'Stop that command first, or choose another name.';
  throw invalidInput('group', `${cause} ${way}`);
}

function describe({ id, name }: { id: string | null; name: string | null }): string {
  return id === null ? "Ripen's database" : `the database of service ${quote(name ?? id)} (id ${id.slice(0, 8)})`;
}
