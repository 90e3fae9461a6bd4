/**
 * `setup --print`: writes what `setup` would create as scripts, for an administrator to run where applications may
 * create nothing.
 */

import { isRipenError } from '../core/errors.js';
import { changeLadder } from '../core/flow/ladder.js';
import { badValue } from '../core/input/bad-input.js';
import { aclScript, teamScript, topicScript } from '../ops/topics/scripts.js';
import { topicSpecs } from '../ops/topics/topics.js';
import { grantScript, teamGrants } from '../store/installation/grants.js';
import { installedVersion, migrationScript, refuseNewer } from '../store/installation/migrate.js';
import { grantsOnRipensDatabase } from '../store/service/grants.js';
import type { Connections } from './connections.js';
import { serviceScript } from './service-setup.js';
import { type SetupOptions, sizeOfNew } from './setup.js';

/** The scripts that grant to a Postgres role. */
const WITH_ROLE = ['sql', 'service-role', 'team'];

export interface ScriptOptions extends SetupOptions {
  /** The Postgres role that is granted the tables. Default `<namespace>_app`. */
  role?: string | undefined;
  /** Ask the database which migrations it has, and leave those out. Otherwise no server is contacted. */
  onlyMissing: boolean;
}

export async function setupScript(connections: Connections, what: string, options: ScriptOptions): Promise<string> {
  const { names, settings } = connections;
  const { partitions, change } = sizeOfNew(options);
  const ladder = changeLadder(undefined, change);
  const { replicationFactor = 3, role = `${names.namespace}_app` } = options;
  if (what === 'topics') {
    return topicScript(topicSpecs(names, ladder, { partitions, replicationFactor }), settings.brokers);
  }
  if (what === 'acls') return aclScript(names, settings.targetTopics, settings.brokers);
  if (!WITH_ROLE.includes(what)) {
    throw badValue('--print', what, 'is not one of topics, acls, sql, service-role and team.');
  }
  if (!/^\P{Cc}+$/u.test(role) || Buffer.byteLength(role) > 63) {
    throw badValue('--role', role, 'is not the name of a Postgres role, which has 1 to 63 bytes of text.');
  }
  if (what === 'service-role') return grantsOnRipensDatabase(names.namespace, role);
  if (what === 'team') return teamScript(names, teamGrants(names.namespace, role), settings.brokers);
  if (settings.serviceDatabase) return serviceScript(connections, role);
  const installed = options.onlyMissing ? await versionThere(connections) : 0;
  return `${await migrationScript(names.namespace, installed)}\n\n${grantScript(names.namespace, role)}`;
}

/** Zero where there are no tables. Rejects a schema that is newer than this Ripen. */
async function versionThere(connections: Connections): Promise<number> {
  const { db } = await connections.uncheckedRuntime();
  try {
    const installed = await installedVersion(db);
    refuseNewer(db.namespace, installed);
    return installed;
  } catch (error) {
    if (isRipenError(error, 'not-set-up')) return 0;
    throw error;
  }
}
