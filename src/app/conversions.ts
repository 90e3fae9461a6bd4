/**
 * What an upgrade does to stored data beyond its SQL, because it needs Kafka or a decoder. `setup` runs these once, in
 * the transaction that records the new version, after the guard has stopped older processes and before newer ones start.
 */
import { LANES } from '../core/model.js';
import { oweWhatNoGroupRead } from '../ops/unhandled.js';
import type { Runtime } from '../runtime/context.js';
import { readGroups } from '../store/admin/groups.js';
import { mirroredOffsets, mirrorOffsets } from '../store/flow/offsets.js';
import type { Transaction } from '../store/pg/sql.js';

interface Conversion {
  /** It runs where `setup` last finished at an earlier schema version than this. */
  version: number;
  run(rt: Runtime, tx: Transaction): Promise<void>;
}

const CONVERSIONS: readonly Conversion[] = [
  { version: 16, run: placeFront },
  { version: 25, run: oweWhatNoGroupRead },
];

/** `from` is the version at which `setup` last finished, or zero if that was not recorded. */
export async function convert(rt: Runtime, tx: Transaction, from: number): Promise<void> {
  await adoptOffsets(rt, tx, from);
  for (const { version, run } of CONVERSIONS) if (from < version) await run(rt, tx);
}

/**
 * A reader believes only the commits of its own schema version, so that an outdated process cannot move it on. What was
 * committed before the upgrade is therefore copied to Postgres, from where the readers then start.
 */
async function adoptOffsets({ kafka, names }: Runtime, tx: Transaction, from: number): Promise<void> {
  const groups = await readGroups(tx);
  const ofLanes = LANES.flatMap((lane) => [
    names.releaseGroup(lane),
    ...groups.map(({ name }) => names.consumerGroup(name, lane)),
  ]);
  for (const groupId of [names.routerGroup, names.frontGroup, names.tierGroup, names.catalogGroup, ...ofLanes]) {
    const commits = await kafka.admin.commits(groupId);
    const adopted = commits.filter(
      ({ schemaVersion = 0, savedMs }) => from === 0 || (schemaVersion === from && savedMs === undefined),
    );
    await mirrorOffsets(tx, groupId, adopted);
  }
}

/** A router that had one reader left nothing below its offsets for the front to do. */
async function placeFront({ names }: Runtime, tx: Transaction): Promise<void> {
  if ((await mirroredOffsets(tx, names.frontGroup)).length > 0) return;
  await mirrorOffsets(tx, names.frontGroup, await mirroredOffsets(tx, names.routerGroup));
}
