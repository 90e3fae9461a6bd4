/**
 * Reads and checks the settings. Each comes from an option if one is given, else from the environment, else from a
 * running `ripen dev`.
 */
import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type { ClientBase, Pool } from 'pg';
import { messageOf, RipenError } from '../core/errors.js';
import { checkFields } from '../core/input/bad-input.js';
import { parseDuration } from '../core/input/duration.js';
import type { Duration } from '../core/input/fields.js';
import type { Logger } from '../core/ports.js';
import type { Sasl } from '../kafka/types.js';
import { isAdapter, type ServiceDatabase } from '../store/user-transactions/adapter.js';
import { findDevStack } from './dev-stack-file.js';
import { checkSasl, saslFrom } from './kafka-login.js';

export interface ConnectOptions<Tx = ClientBase> {
  /** `KAFKA_BROKERS`: each as `host:port`. */
  brokers?: string | readonly string[] | undefined;
  /** `DATABASE_URL`. A producer needs none. */
  databaseUrl?: string | undefined;
  /** `RIPEN_SERVICE_DATABASE_URL`: the service's own Postgres, for `{ tx }` and handlers. A URL, a pg pool or an adapter. */
  serviceDatabase?: ServiceDatabase<Tx> | undefined;
  /** `SCHEMA_REGISTRY_URL`, with `user:password@` for basic auth. */
  schemaRegistryUrl?: string | undefined;
  /** `RIPEN_NAMESPACE`: prefixes topics and group ids, and names the Postgres schema. Default `ripen`. */
  namespace?: string | undefined;
  /** `RIPEN_NAMESPACES`, for `serve`: several namespaces to run in one process, in place of `namespace`. */
  namespaces?: string | readonly string[] | undefined;
  /** TLS to Kafka: true, or the options of `tls.connect`. On by default where the login would show its secret. */
  ssl?: boolean | ConnectionOptions | undefined;
  sasl?: Sasl | undefined;
  /** How long a command waits for Kafka's acknowledgement. Default 30s. */
  sendTimeout?: Duration | undefined;
  /** How long after a process dies its partitions move. Default 10s. */
  sessionTimeout?: Duration | undefined;
  /** Connections to Postgres. Default 20. */
  poolSize?: number | undefined;
  /** Default `warn` in the library and `info` on the command line. */
  logLevel?: string | undefined;
  /** Takes the place of Ripen's own pino logger, which writes to stderr. */
  logger?: Logger | undefined;
  /** For `setup`, which stores it: how long commands and deliveries are kept. Default 30d, or what there is. */
  history?: Duration | undefined;
  /** For `serve`: the topics that reminders may be delivered to. A name may end in `*`. */
  targetTopics?: string | readonly string[] | undefined;
  /** For `serve`: the gaps between attempts at a target topic. */
  targetRetry?: string | readonly Duration[] | undefined;
  /** For `serve`: how often parked reminders are scanned. Default 1m, or a quarter of a short horizon. */
  scanEvery?: Duration | undefined;
  /** For `serve`: how often the janitor cleans up. Default 1m, or less with a short history. */
  cleanEvery?: Duration | undefined;
}

/** The environment variable of each option that has one of its own. */
export const VARIABLES = {
  brokers: 'KAFKA_BROKERS',
  databaseUrl: 'DATABASE_URL',
  schemaRegistryUrl: 'SCHEMA_REGISTRY_URL',
  namespace: 'RIPEN_NAMESPACE',
  namespaces: 'RIPEN_NAMESPACES',
  sendTimeout: 'RIPEN_SEND_TIMEOUT',
  sessionTimeout: 'RIPEN_SESSION_TIMEOUT',
  poolSize: 'RIPEN_POOL_SIZE',
  logLevel: 'RIPEN_LOG_LEVEL',
  history: 'RIPEN_HISTORY',
  targetTopics: 'RIPEN_TARGET_TOPICS',
  targetRetry: 'RIPEN_TARGET_RETRY',
  scanEvery: 'RIPEN_SCAN_EVERY',
  cleanEvery: 'RIPEN_CLEAN_EVERY',
} as const;

export const SERVICE_VARIABLE = 'RIPEN_SERVICE_DATABASE_URL';

export type Environment = Readonly<Record<string, string | undefined>>;
export type Settings = ReturnType<typeof resolveSettings>;

const OPTIONS = new Set([...Object.keys(VARIABLES), 'serviceDatabase', 'ssl', 'sasl', 'logger']);
const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];

export function badSetting(message: string): RipenError {
  return new RipenError('invalid-settings', message);
}

export function resolveSettings(options: ConnectOptions<unknown>, env: Environment) {
  checkFields(options, OPTIONS);
  const get = <Name extends keyof typeof VARIABLES>(name: Name) => options[name] ?? (env[VARIABLES[name]] || undefined);
  const duration = (name: 'sendTimeout' | 'sessionTimeout' | 'history' | 'scanEvery' | 'cleanEvery') => {
    const text = get(name);
    const ms = text === undefined ? undefined : parseDuration(text, VARIABLES[name]);
    if (ms === 0) throw badSetting(`${VARIABLES[name]} must be more than zero.`);
    return ms;
  };
  const namespaces = [...new Set(toList(get('namespaces')))].map(checkNamespace);
  const named = get('namespace') ?? (namespaces.length === 1 ? namespaces[0] : undefined);
  /** A namespace may have a variable of its own, such as RIPEN_BILLING_DATABASE_URL. It yields to an option meant for it alone. */
  const getOwn = <Name extends 'databaseUrl' | 'targetTopics'>(name: Name) => {
    const variable = `RIPEN_${named?.toUpperCase()}_${VARIABLES[name].replace('RIPEN_', '')}`;
    const applies = named && variable !== SERVICE_VARIABLE && (namespaces.length > 1 || options[name] === undefined);
    return (applies && env[variable]) || get(name);
  };
  // Only when no Kafka is named: one installation's topics must never be paired with another's tables.
  const dev = get('brokers') === undefined ? findDevStack() : undefined;
  const local = dev && (getOwn('databaseUrl') ?? dev.databaseUrl) === dev.databaseUrl ? dev : undefined;
  const targetRetry = get('targetRetry') === undefined ? undefined : toList(get('targetRetry'));
  for (const delay of targetRetry ?? []) parseDuration(delay, VARIABLES.targetRetry);
  const sasl = checkSasl(options.sasl ?? saslFrom(env));
  return {
    brokers: toList(get('brokers') ?? local?.brokers).map(checkBroker),
    databaseUrl: checkDatabaseUrl(getOwn('databaseUrl') ?? local?.databaseUrl),
    serviceDatabase: checkServiceDatabase(options.serviceDatabase ?? (env[SERVICE_VARIABLE] || undefined)),
    schemaRegistryUrl: get('schemaRegistryUrl') ?? local?.registryUrl,
    namespace: checkNamespace(named ?? local?.namespace ?? 'ripen'),
    /** False where `namespace` is only the default. */
    isNamed: named !== undefined,
    namespaces,
    ssl: options.ssl ?? sslFrom(env, sasl),
    sasl,
    sendTimeoutMs: duration('sendTimeout') ?? 30_000,
    sessionTimeoutMs: duration('sessionTimeout') ?? 10_000,
    poolSize: checkPoolSize(Number(get('poolSize') ?? 20)),
    logLevel: checkLogLevel(get('logLevel') ?? 'warn'),
    logger: options.logger,
    historyMs: duration('history'),
    targetTopics: toList(getOwn('targetTopics')),
    targetRetry,
    scanEveryMs: duration('scanEvery'),
    cleanEveryMs: duration('cleanEvery'),
  };
}

function toList(value: string | readonly string[] | undefined): string[] {
  return String(value ?? '')
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}

function checkBroker(broker: string): string {
  const port = Number(/^(?:[\w.-]+|\[[\da-f:.]+\]):(\d{1,5})$/i.exec(broker)?.[1]);
  if (port > 0 && port < 65_536) return broker;
  // Not quoted back: a URL given by mistake may hold a password.
  throw badSetting('KAFKA_BROKERS must list brokers as host:port, as in kafka-1:9092,kafka-2:9092.');
}

function checkServiceDatabase(given: ServiceDatabase<unknown> | undefined): ServiceDatabase<unknown> | undefined {
  if (given === undefined || typeof given === 'string') return checkDatabaseUrl(given, SERVICE_VARIABLE);
  if (isAdapter(given) || (typeof (given as Partial<Pool>).totalCount === 'number' && given.options)) return given;
  throw badSetting('serviceDatabase must be a URL, a pg pool, or an adapter such as fromDrizzle(db).');
}

function checkDatabaseUrl(url: string | undefined, variable = 'DATABASE_URL'): string | undefined {
  if (/^[^/]*\/\/([^/?]*@)?[^/?@]*,[^/?@]*([/?]|$)|[?&]host=[^&]*,/.test(url ?? '')) {
    const way = 'Set it to one host: the primary, or a name that follows it through a failover.';
    throw badSetting(`${variable} lists several hosts, and Ripen connects to one. ${way}`);
  }
  if (url === undefined || (/^postgres(ql)?:\/\//.test(url) && URL.canParse(url.replace('@/', '@host/')))) return url;
  throw badSetting(
    `${variable} must look like postgres://user:password@host:5432/name, with special characters percent-encoded.`,
  );
}

function checkNamespace(namespace: string): string {
  if (/^(?!pg_|public$)[a-z][a-z0-9_]{0,39}$/.test(namespace)) return namespace;
  const rule =
    'up to 40 lower-case letters, digits and underscores, begin with a letter, and be no schema of Postgres itself';
  throw badSetting(`RIPEN_NAMESPACE ${JSON.stringify(namespace)} must be ${rule}.`);
}

function checkPoolSize(size: number): number {
  if (Number.isInteger(size) && size >= 2) return size;
  throw badSetting('RIPEN_POOL_SIZE must be a whole number from 2.');
}

function checkLogLevel(level: string): string {
  if (LOG_LEVELS.includes(level)) return level;
  throw badSetting(`RIPEN_LOG_LEVEL must be one of ${LOG_LEVELS.join(', ')}.`);
}

function sslFrom(env: Environment, sasl: Sasl | undefined): boolean | ConnectionOptions {
  const tls: ConnectionOptions = {};
  for (const part of ['ca', 'cert', 'key'] as const) {
    const variable = `RIPEN_KAFKA_SSL_${part.toUpperCase()}`;
    const path = env[variable];
    if (!path) continue;
    if (path.includes('-----BEGIN')) throw badSetting(`${variable} must be the path of a PEM file, not its content.`);
    try {
      tls[part] = readFileSync(path);
    } catch (error) {
      throw badSetting(`${variable} cannot be read: ${messageOf(error)}.`);
    }
  }
  // These send the password or the token as it is.
  const flag = env.RIPEN_KAFKA_SSL || String(sasl?.mechanism === 'plain' || sasl?.mechanism === 'oauthbearer');
  if (flag !== 'true' && flag !== 'false') throw badSetting('RIPEN_KAFKA_SSL must be true or false.');
  return Object.keys(tls).length > 0 ? tls : flag === 'true';
}
