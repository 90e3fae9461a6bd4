/**
 * Gathers what every processor, consumer and operator's command needs (Kafka, Postgres, names, clock and log) into one
 * object.
 */

import { glanceAtBinding } from '../runtime/binding.js';
import type { Runtime } from '../runtime/context.js';
import { Counters } from '../runtime/counters.js';
import type { Load } from '../runtime/load.js';
import { findSchema, hasFormat, readInstallation } from '../store/installation/installation.js';
import { checkSchema } from '../store/installation/migrate.js';
import { Database } from '../store/pg/database.js';
import { describeServer } from '../store/pg/errors.js';
import type { Pool } from '../store/pg/pool.js';
import { openWire } from '../wire/index.js';
import { DatabaseClock } from './database-clock.js';
import { badSetting, type Settings } from './settings.js';

export interface AppRuntime extends Runtime {
  clock: DatabaseClock;
  /** Checks that this is the right database, at the right version, and sets the clock. */
  check(): Promise<void>;
}

/** What a runtime is made from. `kafka` is read only when it is needed. */
type Parts = Pick<Runtime, 'names' | 'log' | 'kafka'> & { settings: Settings; throttledMs: Map<string, number> };

/** What the namespaces of one process have in common. */
export interface Commons {
  pools: Map<unknown, Pool>;
  load: Load;
}

export function createRuntime(connections: Parts, commons?: Commons): AppRuntime {
  const { names, log, settings } = connections;
  const { databaseUrl: url, namespace, poolSize, schemaRegistryUrl: registryUrl } = settings;
  if (!url) throw badSetting('no Postgres is named. Set DATABASE_URL, or run `ripen dev` for a local one.');
  const db = new Database({ url, namespace, poolSize, log, pools: commons?.pools });
  const clock = new DatabaseClock(db, log);
  const meter = new Counters(connections.throttledMs);
  const wire = openWire({
    namespace,
    registryUrl,
    recorded: {
      schema: (fingerprint) => findSchema(db, fingerprint),
      hasFormat: (format) => hasFormat(db, format),
      usesRegistry: async () => (await readInstallation(db)).usesRegistry,
    },
  });
  return {
    names,
    log,
    db,
    databaseServer: describeServer(url),
    clock,
    wire,
    meter,
    load: commons?.load,
    random: Math.random,
    // Work that needs only Postgres runs without KAFKA_BROKERS.
    get kafka() {
      return connections.kafka;
    },
    async check() {
      // First, since the advice for missing tables is wrong on the wrong database.
      if (settings.brokers.length > 0) await glanceAtBinding(this);
      await checkSchema(db);
      await clock.sync();
    },
  };
}
