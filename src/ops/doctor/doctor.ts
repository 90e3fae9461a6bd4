/** Checks an installation, and writes nothing. A server that is away costs only the checks that need it. */

import type { Names } from '../../core/names.js';
import type { Kafka } from '../../kafka/types.js';
import { requireBinding } from '../../runtime/binding.js';
import type { Runtime } from '../../runtime/context.js';
import { type Installation, readInstallation } from '../../store/installation/installation.js';
import type { Service } from '../../store/service/service.js';
import type { Wire } from '../../wire/types.js';
import { checkBrokerClocks, checkOwnClock, checkProcessClocks } from './clocks.js';
import { type Finding, fromError, fromMessage, ok, orOk, problem, type Result, skipped } from './finding.js';
import { checkKafka, checkReplication, checkRequests, checkTopics } from './kafka.js';
import { checkDurability, checkMigrations, checkPostgres, checkSearchPath } from './postgres.js';
import { checkAlarms, checkCleanUp, checkKinds, checkRoles } from './running.js';
import { checkSeries } from './series.js';
import { checkService } from './service.js';

export type { Finding } from './finding.js';

/** The functions may throw, as when a server is not named. */
export interface Patient {
  names: Names;
  kafka(): Kafka;
  /** Must not need the tables. */
  runtime(): Promise<Runtime>;
  /** Undefined if no registry is named. */
  registry(): Pick<Wire, 'checkRegistry'> | undefined;
  /** Unset if no service's database is named. */
  service?: (() => Promise<Service>) | undefined;
  /** This machine's own time. */
  machineNow(): number;
}

export interface Diagnosis {
  namespace: string;
  healthy: boolean;
  findings: Finding[];
}

/** Never rejects: a failure is a finding. */
export async function diagnose(patient: Patient): Promise<Diagnosis> {
  const { names, service } = patient;
  let rt: Runtime | undefined;
  let kafka: Kafka | undefined;
  let installation: Installation | undefined;

  const reachPostgres = async () => {
    const postgres = await run('postgres', async () => {
      const runtime = await patient.runtime();
      const results = await checkPostgres(runtime.db);
      rt = runtime;
      return results;
    });
    const migrations = await given(rt, 'Postgres', 'migrations', async ({ db }) => {
      const results = await checkMigrations(db);
      installation = await readInstallation(db);
      return results;
    });
    return [...postgres, ...migrations];
  };
  const reachKafka = async () => {
    const results = await checkKafka(patient.kafka().admin);
    kafka = patient.kafka();
    return results;
  };
  const servers = await Promise.all([run('kafka', reachKafka), reachPostgres()]);

  // Without the ladder, the tiers are the ones that Kafka has.
  const topics = async ({ admin }: Kafka) => {
    if (installation) return [...names.allTopics(installation.ladder), names.binding];
    const tiers = (await admin.listTopics()).filter((topic) => topic.startsWith(`${names.namespace}.delay.`));
    return [...new Set([...names.allTopics({ tiersMs: [], retiredMs: [], horizonMs: 0 }), ...tiers, names.binding])];
  };
  const installed = installation && rt;
  const tables = "Ripen's tables";
  const rest = await Promise.all([
    given(kafka && rt, 'Kafka and Postgres', 'binding', checkBinding),
    given(rt, 'Postgres', 'durability', ({ db }) => checkDurability(db)),
    given(rt, 'Postgres', 'search-path', ({ db }) => checkSearchPath(db)),
    given(kafka, 'Kafka', 'requests', ({ admin }) => checkRequests(admin, names.schedule)),
    given(kafka, 'Kafka', 'topics', async (kafka) => checkTopics(kafka.admin, await topics(kafka))),
    given(kafka, 'Kafka', 'replication', async (kafka) => checkReplication(kafka.admin, await topics(kafka))),
    run('registry', () => checkRegistry(patient, installation)),
    given(rt, 'Postgres', 'clocks', (rt) => checkOwnClock(rt, patient.machineNow)),
    installed ? run('clocks', () => checkProcessClocks(installed)) : [],
    rt ? given(kafka && rt, 'Kafka', 'clocks', checkBrokerClocks) : [],
    given(installed, tables, 'roles', checkRoles),
    given(installed, tables, 'kinds', checkKinds),
    given(installed, tables, 'series', checkSeries),
    given(installed, tables, 'alarms', (rt) => checkAlarms(rt, kafka !== undefined)),
    given(installed, tables, 'clean-up', checkCleanUp),
    service ? run('service', async () => checkService(await service(), rt?.db)) : [],
  ]);
  const findings = [...servers, ...rest].flat();
  return { namespace: names.namespace, healthy: findings.every(({ status }) => status !== 'problem'), findings };
}

async function run(check: string, examine: () => Promise<Result[]>): Promise<Finding[]> {
  const results = await examine().catch((error) => [fromError(error)]);
  return results.map((result) => ({ check, ...result }));
}

function given<T>(needed: T | undefined, what: string, check: string, examine: (needed: T) => Promise<Result[]>) {
  return run(check, async () => (needed === undefined ? [skipped(`this needs ${what}.`)] : examine(needed)));
}

async function checkBinding(rt: Runtime): Promise<Result[]> {
  return [ok(`the topics are bound to this database, whose id is ${(await requireBinding(rt)).id}.`)];
}

async function checkRegistry(patient: Patient, installation: Installation | undefined): Promise<Result[]> {
  const registry = patient.registry();
  if (!registry) {
    if (!installation?.usesRegistry) return [ok('none is named, and none is known to be needed.')];
    return [problem('this installation was set up with a schema registry.', 'Set SCHEMA_REGISTRY_URL.')];
  }
  const results = (await registry.checkRegistry()).map((text) => fromMessage(text, 'Check SCHEMA_REGISTRY_URL.'));
  return orOk(results, "it holds this version's schemas.");
}
