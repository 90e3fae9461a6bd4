/** Every setting as a flag. A flag stands for its environment variable, and wins over it. */
import { type Command, Option } from 'commander';
import { type Environment, SERVICE_VARIABLE, VARIABLES } from '../../app/settings.js';

const HELP: Record<keyof typeof VARIABLES, [value: string, help: string]> = {
  brokers: ['<list>', 'Kafka brokers, as host:port,host:port'],
  databaseUrl: ['<url>', 'Postgres'],
  schemaRegistryUrl: ['<url>', 'the schema registry, if there is one'],
  namespace: ['<name>', 'prefixes topics and groups, names the schema; default ripen'],
  namespaces: ['<list>', 'for serve, setup and lag: several namespaces at once'],
  sendTimeout: ['<duration>', "the wait for Kafka's acknowledgement; default 30s"],
  sessionTimeout: ['<duration>', "until a dead process's partitions move; default 10s"],
  poolSize: ['<n>', 'connections to Postgres; default 20'],
  logLevel: ['<level>', 'debug, info, warn, error or silent'],
  history: ['<duration>', 'for setup: how long commands and deliveries are kept; default 30d'],
  targetTopics: ['<list>', 'topics that reminders may be delivered to'],
  targetRetry: ['<list>', 'gaps between attempts at a target topic'],
  scanEvery: ['<duration>', 'how often parked reminders are scanned'],
  cleanEvery: ['<duration>', 'how often the janitor cleans up'],
};

/** `dueAt` as `--due-at`. */
export function toFlag(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

const setting = (flags: string, help: string, variable: string) => ({ flags, help, variable });

// Secrets have no flag: any user of a machine can read a command line.
const SETTINGS = [
  ...Object.entries(HELP).map(([name, [value, help]]) =>
    setting(`${toFlag(name)} ${value}`, help, VARIABLES[name as keyof typeof HELP]),
  ),
  setting('--service-database-url <url>', "a service's own Postgres", SERVICE_VARIABLE),
  setting('--kafka-ssl', 'use TLS to Kafka', 'RIPEN_KAFKA_SSL'),
  setting('--kafka-ssl-ca <file>', 'the authority to trust, in PEM', 'RIPEN_KAFKA_SSL_CA'),
  setting('--kafka-ssl-cert <file>', "this client's certificate", 'RIPEN_KAFKA_SSL_CERT'),
  setting('--kafka-ssl-key <file>', "this client's key", 'RIPEN_KAFKA_SSL_KEY'),
  setting(
    '--kafka-sasl <mechanism>',
    'plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam',
    'RIPEN_KAFKA_SASL',
  ),
  setting('--kafka-username <name>', 'for SASL, with RIPEN_KAFKA_PASSWORD', 'RIPEN_KAFKA_USERNAME'),
  setting('--kafka-oauth-token-url <url>', 'for oauthbearer: the token server', 'RIPEN_KAFKA_OAUTH_TOKEN_URL'),
  setting('--kafka-oauth-client-id <id>', 'with RIPEN_KAFKA_OAUTH_CLIENT_SECRET', 'RIPEN_KAFKA_OAUTH_CLIENT_ID'),
  setting('--kafka-oauth-scope <scope>', 'the scope to ask for', 'RIPEN_KAFKA_OAUTH_SCOPE'),
  setting('--kafka-oauth-extensions <list>', 'SASL extensions, as name=value', 'RIPEN_KAFKA_OAUTH_EXTENSIONS'),
  setting('--kafka-aws-region <region>', 'for aws-msk-iam; default AWS_REGION', 'RIPEN_KAFKA_AWS_REGION'),
].map(({ flags, help, variable }) => ({
  variable,
  option: new Option(flags, `${help} (${variable})`).helpGroup('Settings, before or after the command:'),
}));

export function addSettingFlags(program: Command): void {
  for (const { option } of SETTINGS) program.addOption(option);
}

/** The flag of each setting that was given as one, by its variable. */
export function givenSettings(command: Command): { variable: string; flag: string; value: string }[] {
  const values = command.optsWithGlobals();
  return SETTINGS.flatMap(({ variable, option }) => {
    const value: unknown = values[option.attributeName()];
    return value === undefined ? [] : [{ variable, flag: `--${option.name()}`, value: String(value) }];
  });
}

/** The process's environment, with the flags laid over it. */
export function environmentOf(command: Command): Environment {
  const given = givenSettings(command).map(({ variable, value }) => [variable, value]);
  const flags: Environment = Object.fromEntries(given);
  // A flag for one namespace or for several wins over both variables.
  const either = [VARIABLES.namespace, VARIABLES.namespaces];
  const outdone = either.some((variable) => variable in flags) ? either.map((variable) => [variable, undefined]) : [];
  return { ...process.env, ...Object.fromEntries(outdone), ...flags };
}
