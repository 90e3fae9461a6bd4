/** Creates or migrates topics, tables and schemas. Nothing else in Ripen creates anything. */

import { invalidInput } from '../core/errors.js';
import { changeLadder, type Ladder } from '../core/flow/ladder.js';
import { badValue } from '../core/input/bad-input.js';
import { parseDuration } from '../core/input/duration.js';
import type { Duration } from '../core/input/fields.js';
import { checkClaim, claimTopics } from '../ops/topics/bind.js';
import { TopicChanges } from '../ops/topics/create.js';
import { chooseReplicas, refuseWeakTopics, WEAKNESSES, type Weakness } from '../ops/topics/durability.js';
import { topicSpecs, withStrayTiers } from '../ops/topics/topics.js';
import { noteTopics } from '../runtime/recreation.js';
import { addWatermarks } from '../store/flow/watermarks.js';
import { findInstallation, saveInstallation, saveSchemas } from '../store/installation/installation.js';
import { inSetupTurn, migrate, refuseNewer } from '../store/installation/migrate.js';
import { schemaVersion } from '../store/installation/migrations.js';
import { ownSchemas } from '../wire/index.js';
import type { Connections } from './connections.js';
import { convert } from './conversions.js';

export interface SetupOptions {
  /** For a new namespace: one partition and six tiers, which is 12 partitions in all. Other options win over it. */
  small?: boolean | undefined;
  /** Per topic. Default 6, or what there is. It can be raised, never lowered. */
  partitions?: number | undefined;
  /** For new topics. Default 3, or 1 where there is only one broker. */
  replicationFactor?: number | undefined;
  /** The ladder, from 5s up. Default: what there is. */
  tiers?: readonly Duration[] | undefined;
  /** Reminders further off are parked in Postgres. Default 7d, or what there is. */
  horizon?: Duration | undefined;
  /** Bind the topics to this database, though another has served them. What only that one holds is left behind. */
  rebind?: boolean | undefined;
  /** Topic settings that may be weaker than the promises need, for brokers that refuse to change them. */
  accept?: readonly Weakness[] | undefined;
}

export interface SetupReport {
  ladder: Ladder;
  historyMs: number;
  partitions: number;
  replicationFactor: number;
  migrations: number[];
  createdTopics: string[];
  /** Topics that got more partitions, or whose settings were put right. */
  changedTopics: string[];
  /** The database's name, if this run bound the topics to it. */
  boundTo?: string;
  /** Topic settings that the brokers refused. Absent if there are none. */
  warnings?: string[];
}

const DEFAULT_PARTITIONS = 6;
const SMALL = { partitions: 1, tiers: ['5s', '15s', '1m', '5m', '15m', '1h'], horizon: '6h' };
const DEFAULT_HISTORY_MS = 30 * 86_400_000;
const MOST_PARTITIONS = 10_000;

/** The size of a namespace that is new. `small` says nothing of one that exists, so that it can stay in a deployment's flags. */
export function sizeOfNew(options: SetupOptions): { partitions: number; change: Parameters<typeof changeLadder>[1] } {
  const usual = options.small ? SMALL : { partitions: DEFAULT_PARTITIONS, tiers: undefined, horizon: undefined };
  const { partitions = usual.partitions, tiers = usual.tiers, horizon = usual.horizon } = options;
  return { partitions, change: checkSetupOptions({ ...options, tiers, horizon }) };
}

function checkSetupOptions(options: SetupOptions): Parameters<typeof changeLadder>[1] {
  for (const name of ['partitions', 'replicationFactor'] as const) {
    const value = options[name];
    if (value === undefined || (Number.isInteger(value) && value >= 1 && value <= MOST_PARTITIONS)) continue;
    throw invalidInput(name, `${name} must be a whole number from 1 to ${MOST_PARTITIONS}.`);
  }
  const stray = options.accept?.find((name) => !Object.hasOwn(WEAKNESSES, name));
  if (stray !== undefined) throw badValue('accept', stray, `is not one of ${Object.keys(WEAKNESSES).join(' and ')}.`);
  const change = {
    tiersMs: options.tiers?.map((tier) => parseDuration(tier, 'tiers')),
    horizonMs: options.horizon === undefined ? undefined : parseDuration(options.horizon, 'horizon'),
  };
  changeLadder(undefined, change);
  return change;
}

/** Safe to repeat and to race. A new ladder is recorded only once its topics exist. */
export async function runSetup(connections: Connections, options: SetupOptions = {}): Promise<SetupReport> {
  const change = checkSetupOptions(options);
  const fresh = sizeOfNew(options);
  const rt = await connections.uncheckedRuntime();
  const { admin } = rt.kafka;
  // Before any table is made, so that a refusal leaves nothing behind.
  await checkClaim(rt, options);
  // The tables are committed first, so that their locks are not held while Kafka works.
  const migrations = await migrate(rt.db);
  const changes = new TopicChanges(admin);
  const { report, earlierTopics } = await inSetupTurn(rt.db, async (tx) => {
    const installed = await findInstallation(tx);
    const { ladder: earlier, setUpVersion: from = 0 } = installed ?? {};
    refuseNewer(rt.names.namespace, from);
    const historyMs = connections.settings.historyMs ?? installed?.historyMs ?? DEFAULT_HISTORY_MS;
    const ladder = await withStrayTiers(rt, changeLadder(earlier, earlier ? change : fresh.change));
    const all = [...rt.names.allTopics(ladder), rt.names.binding];
    const named = connections.settings.brokers.length;
    const replicationFactor = await chooseReplicas(admin, all, { asked: options.replicationFactor, named });
    const topics = await admin.describeTopics(rt.names.allTopics(ladder));
    // The first is `schedule`, unless that has been deleted.
    const existing = topics[0]?.partitions.length;
    if (existing !== undefined && (options.partitions ?? existing) < existing) {
      throw invalidInput('partitions', `partitions cannot go down from ${existing}: Kafka never removes one.`);
    }
    const partitions = options.partitions ?? existing ?? fresh.partitions;
    const [binding, ...specs] = topicSpecs(rt.names, ladder, { partitions, replicationFactor });
    // Bound first, so that a set-up that fails half way can be repeated.
    await changes.ensure([binding]);
    const boundTo = await claimTopics({ ...rt, db: tx }, options);
    await changes.ensure(specs, options.partitions);
    if (!installed) await refuseWeakTopics(admin, all, options.accept);
    await rt.wire.register();
    await saveSchemas(tx, ownSchemas());
    const usesRegistry = connections.settings.schemaRegistryUrl !== undefined;
    await saveInstallation(tx, { ladder, usesRegistry, historyMs, setUpVersion: schemaVersion() });
    await addWatermarks(tx, partitions);
    if (from < schemaVersion() && (installed || existing !== undefined)) await convert(rt, tx, from);
    return {
      report: {
        ladder,
        historyMs,
        partitions,
        replicationFactor,
        migrations,
        createdTopics: changes.created,
        changedTopics: [...changes.changed],
        ...(boundTo && { boundTo }),
      },
      earlierTopics: earlier ? rt.names.allTopics(earlier) : [],
    };
  });
  const remade = report.createdTopics.filter((topic) => earlierTopics.includes(topic));
  await noteTopics(rt, await admin.describeTopics(rt.names.allTopics(report.ladder)), remade);
  const warnings = await changes.warnings();
  for (const warning of warnings) rt.log.warn({}, warning);
  return warnings.length > 0 ? { ...report, warnings } : report;
}
