/** `setup` for a service's own database. It leaves the installation alone, to which a service's team may have no rights. */
import { invalidInput, messageOf } from '../core/errors.js';
import { badValue } from '../core/input/bad-input.js';
import { reportService } from '../store/delivery/services.js';
import { grantsOnOwnDatabase } from '../store/service/grants.js';
import { readOutboxFigures } from '../store/service/outbox.js';
import { prepare, prepareScript } from '../store/service/schema.js';
import type { Connections } from './connections.js';
import type { SetupOptions } from './setup.js';

export interface ServiceSetupOptions {
  /** What `lag` and the metrics call the service. Default: the name of its database, or what it is called already. */
  serviceName?: string | undefined;
}

export interface ServiceSetupReport {
  /** Null if the database is Ripen's own, which needs nothing more. */
  service: { id: string; name: string } | null;
  migrations: string[];
  /** Why `lag` does not show the service yet. It will once a relay that has DATABASE_URL runs. */
  unlisted?: string;
}

const OF_INSTALLATION = ['small', 'partitions', 'replicationFactor', 'tiers', 'horizon', 'rebind', 'accept'] as const;

/** Safe to repeat and to race. */
export async function runServiceSetup(
  connections: Connections,
  options: ServiceSetupOptions & SetupOptions,
): Promise<ServiceSetupReport> {
  const { serviceName } = options;
  const stray = OF_INSTALLATION.find((name) => options[name] !== undefined);
  if (stray) {
    const way = "Set the installation up in a run of its own, without the service's database.";
    throw invalidInput(stray, `${stray} is for the installation, and this run prepares a service's database. ${way}`);
  }
  if (serviceName !== undefined && !/^[A-Za-z0-9][\w.-]{0,99}$/.test(serviceName)) {
    throw badValue('serviceName', serviceName, 'must be 1 to 100 letters, digits, dots, dashes or underscores.');
  }
  const given = await connections.service();
  const migrations = await prepare(given.db, serviceName);
  const identity = await given.identify();
  if (identity.is === 'ripen') return { service: null, migrations };
  const service = { id: identity.id, name: identity.name };
  try {
    // From now on, so that an outbox which nobody ever relays raises the alert too.
    await reportService((await connections.uncheckedRuntime()).db, service, await readOutboxFigures(given.db));
    return { service, migrations };
  } catch (error) {
    return { service, migrations, unlisted: messageOf(error) };
  }
}

/** The SQL that the database lacks, and the grants for `role`. */
export async function serviceScript(connections: Connections, role: string): Promise<string> {
  const script = await prepareScript((await connections.service()).db);
  if (script) return `${script}\n\n${grantsOnOwnDatabase(connections.names.namespace, role)}`;
  throw invalidInput('flags', "the service's database is Ripen's own. Leave out RIPEN_SERVICE_DATABASE_URL.");
}
