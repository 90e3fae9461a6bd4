/**
 * A namespace's topics are bound to one database. With two, each would hold half of the cancels and half of the ledger.
 *
 * The binding is a short log in a topic of its own, since committed offsets expire. Each entry names a database and the
 * one that it replaces, and counts only if that one was bound at the time. So of two that race, all agree on the first.
 */

import { isRipenError, RipenError } from '../core/errors.js';
import { isRecord, printable } from '../core/input/bad-input.js';
import { FENCED_ADVICE, findFence } from '../store/installation/fence.js';
import { identifyDatabase } from '../store/installation/installation.js';
import { describeServer } from '../store/pg/errors.js';
import type { Sql } from '../store/pg/sql.js';
import type { Runtime } from './context.js';

export interface BoundDatabase {
  id: string;
  /** For people: the database's name and address, with no user or password. */
  name: string;
  /** Set during a move: the fence that the database, and any whole copy of it, has. See `ops/fence.ts`. */
  fence?: string | undefined;
}

export interface ThisDatabase {
  /** Undefined until it has Ripen's tables. */
  id: string | undefined;
  name: string;
  fence?: string | undefined;
}

/** `db` may be a transaction. */
export type Parties = Pick<Runtime, 'kafka' | 'names' | 'databaseServer'> & { db: Sql };

const READ_BYTES = 1 << 20;
const SEND_TIMEOUT_MS = 30_000;
const GLANCE_MS = 2000;
const MOVING = 'To move the namespace on purpose, see "Moving to another database" in docs/recovery.md.';

const nameOf = (database: string, server: string) => `database "${database}" of ${server}`;

export async function thisDatabase({ db, databaseServer }: Parties): Promise<ThisDatabase> {
  const { id, name } = await identifyDatabase(db);
  return { id, name: nameOf(name, databaseServer), fence: await findFence(db) };
}

/** Whether `setup` reached the bound database at the address that this URL gives. */
export function isAt(bound: BoundDatabase, url: string): boolean {
  return URL.canParse(url) && bound.name === nameOf(new URL(url).pathname.slice(1), describeServer(url));
}

/** Undefined if no database is bound, or the topic does not exist. */
export async function readBinding({
  kafka,
  names,
}: Pick<Parties, 'kafka' | 'names'>): Promise<BoundDatabase | undefined> {
  if ((await kafka.admin.describeTopics([names.binding])).length === 0) return undefined;
  let bound: BoundDatabase | undefined;
  for (let offset = 0; ; ) {
    const read = await kafka.read({ topic: names.binding, partition: 0, offset }, READ_BYTES);
    for (const { value } of read.records) bound = afterEntry(bound, value);
    if (read.nextOffset >= read.replicatedEnd || read.nextOffset <= offset) return bound;
    offset = read.nextOffset;
  }
}

/** A record that is not an entry changes nothing. */
export function afterEntry(bound: BoundDatabase | undefined, value: Buffer | null): BoundDatabase | undefined {
  let entry: unknown;
  try {
    entry = JSON.parse(String(value));
  } catch {
    return bound;
  }
  if (!isRecord(entry) || typeof entry.id !== 'string' || typeof entry.name !== 'string') return bound;
  if (bound && entry.replaces !== bound.id) return bound;
  return { id: entry.id, name: entry.name, fence: typeof entry.fence === 'string' ? entry.fence : undefined };
}

/** Rejects if another database got there first. */
export async function bind(rt: Parties, here: BoundDatabase, replaces: BoundDatabase | undefined): Promise<void> {
  const value = Buffer.from(JSON.stringify({ ...here, replaces: replaces?.id }));
  const to = { topic: rt.names.binding, partition: 0 };
  await rt.kafka.writer.send(to, [{ key: null, value }], { timeoutMs: SEND_TIMEOUT_MS });
  await requireBinding(rt, { id: here.id, name: here.name });
}

const describe = ({ id, name }: ThisDatabase) =>
  `${printable(name, 300)} (${id ? `id ${printable(id, 40)}` : 'no Ripen tables'})`;

export function wrongDatabase({ names }: Parties, bound: BoundDatabase, here: ThisDatabase): RipenError {
  return new RipenError(
    'invalid-settings',
    `the topics of namespace "${names.namespace}" are bound to ${describe(bound)}, and this is ${describe(here)}. ` +
      `Check DATABASE_URL, RIPEN_NAMESPACE and KAFKA_BROKERS. ${MOVING}`,
  );
}

/** Rejects unless the topics are bound to this database. */
export async function requireBinding(rt: Parties, known?: ThisDatabase): Promise<BoundDatabase> {
  const [bound, here] = await Promise.all([readBinding(rt), known ?? thisDatabase(rt)]);
  if (!bound) {
    const message = `topic "${rt.names.binding}" is missing or names no database. Run \`ripen setup\`, or check RIPEN_NAMESPACE.`;
    throw new RipenError('not-set-up', message);
  }
  const refusal = judge(rt, bound, here);
  if (refusal) throw refusal;
  return bound;
}

function judge(rt: Parties, bound: BoundDatabase, here: ThisDatabase): RipenError | undefined {
  if (bound.id !== here.id) return wrongDatabase(rt, bound, here);
  return here.fence ? new RipenError('invalid-settings', `${printable(here.name, 300)} ${FENCED_ADVICE}`) : undefined;
}

/** The error to throw, if the topics are bound to another database, or are leaving this one. */
async function refusalOf(rt: Parties): Promise<RipenError | undefined> {
  const [bound, here] = await Promise.all([readBinding(rt), thisDatabase(rt)]);
  return bound && judge(rt, bound, here);
}

/** Rejects if the topics are bound to another database, or if that cannot be found out. */
export async function refuseOtherDatabase(rt: Parties): Promise<void> {
  const refusal = await refusalOf(rt);
  if (refusal) throw refusal;
}

/** Rejects only if Kafka promptly names another database: for operators' work, which must go on while it cannot say. */
export async function glanceAtBinding(rt: Runtime): Promise<void> {
  const answered = new AbortController();
  const reading = refusalOf(rt).catch((error) => {
    if (!isRipenError(error)) throw error;
  });
  const refusal = await Promise.race([reading, rt.clock.sleep(GLANCE_MS, answered.signal)]).finally(() =>
    answered.abort(),
  );
  if (refusal) throw refusal;
}
