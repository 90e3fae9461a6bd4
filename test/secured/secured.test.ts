/** One installation, made by an administrator from the printed scripts, and used by principals who may create nothing. */
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Connections } from '../../src/app/connections.js';
import { runDoctor } from '../../src/app/doctor.js';
import { Workspace } from '../../src/dev/workspace.js';
import { startHttp } from '../../src/http/server.js';
import { connect, serve, setup } from '../../src/index.js';
import { removeGroup } from '../../src/ops/groups.js';
import { renderMetrics } from '../../src/ops/metrics.js';
import { TopicChanges } from '../../src/ops/topics/create.js';
import { refuseWeakTopics } from '../../src/ops/topics/durability.js';
import { until } from '../support/installation.js';
import { servers, uniqueNamespace } from '../support/servers.js';
import { tokenServer, unsignedToken } from '../support/token-server.js';
import {
  deadBroker,
  guardedRegistry,
  makeCertificates,
  passwords,
  pgBouncer,
  run,
  runKafkaScripts,
  securedKafka,
  securedPostgres,
} from './servers.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const namespace = uniqueNamespace();
const files = new Workspace({ title: 'The certificates', errorCode: 'closed' });
const path = (name) => join(files.dir, name);
const pem = (name) => readFileSync(path(name));
const secrets = [...Object.values(passwords), btoa(`ripen:${passwords.registry}`), btoa(`ripen:${passwords.wrong}`)];
/** Every log line, error, output and HTTP answer so far. */
const seen = [];
const see = (...values) => seen.push(inspect(values, { depth: null, maxStringLength: null, maxArrayLength: null }));
const logger = { debug: see, info: see, warn: see, error: see };
const started = [];
let kafka, postgres, bouncer, registry, report;

async function keep(starting) {
  const server = await starting;
  started.push(server);
  return server;
}

async function cli(args, env = {}) {
  const options = { env: { RIPEN_NAMESPACE: namespace, XDG_STATE_HOME: files.dir, RIPEN_LOG_LEVEL: 'debug', ...env } };
  const { code = 0, stdout, stderr } = await run(process.execPath, [CLI, ...args], options).catch((error) => error);
  see(stdout, stderr);
  return { code, stdout, stderr };
}

const direct = (password = passwords.postgres) =>
  `postgres://app:${password}@127.0.0.1:${postgres.port}/postgres?sslmode=verify-full&sslrootcert=${path('ca.crt')}`;
const pooled = (password = passwords.postgres) => `postgres://app:${password}@127.0.0.1:${bouncer.port}/postgres`;
const registryUrl = (password = passwords.registry) => `http://ripen:${password}@127.0.0.1:${registry.port}`;
const login = (mechanism, username = 'serve', password = passwords.kafka) => ({
  sasl: { mechanism, username, password },
});
const settings = (extra = {}) => ({
  namespace,
  logger,
  brokers: kafka.address('SASL'),
  ssl: { ca: pem('ca.crt') },
  databaseUrl: direct(),
  schemaRegistryUrl: registryUrl(),
  ...('brokers' in extra ? {} : login('plain')),
  ...extra,
});
const environment = (extra = {}) => ({
  KAFKA_BROKERS: kafka.address('SASL'),
  RIPEN_KAFKA_SSL_CA: path('ca.crt'),
  RIPEN_KAFKA_SASL: 'scram-sha-512',
  RIPEN_KAFKA_USERNAME: 'serve',
  RIPEN_KAFKA_PASSWORD: passwords.kafka,
  DATABASE_URL: direct(),
  SCHEMA_REGISTRY_URL: registryUrl(),
  ...extra,
});

function bearer(livesS) {
  const token = unsignedToken('serve', livesS);
  secrets.push(token);
  return { sasl: { mechanism: 'oauthbearer', token: async () => token } };
}

beforeAll(async () => {
  await makeCertificates(files.dir);
  const size = ['--partitions', '1', '--replication-factor', '1', '--tiers', '5s', '--target-topics', 'mail,out.*'];
  const printing = [
    ['topics', ...size],
    ['acls', ...size],
    ['sql', '--role', 'app'],
    ['team', '--role', 'team'],
  ].map((args) => cli(['setup', '--print', ...args]));
  [kafka, postgres, registry] = await Promise.all(
    [securedKafka(files.dir), securedPostgres(files.dir), guardedRegistry(servers.registryUrl)].map(keep),
  );
  const [topics, acls, sql, team] = (await Promise.all(printing)).map(({ stdout }) => stdout);
  const principals = { PRODUCER: 'User:producer', CONSUMER: 'User:consumer', SERVE: 'User:serve' };
  const rations = `
    kafka-configs.sh --bootstrap-server $BOOTSTRAP --alter --user metered --add-config producer_byte_rate=100000
    kafka-acls.sh --bootstrap-server $BOOTSTRAP --add --allow-principal User:limited --topic managed \\
      --resource-pattern-type prefixed --operation Read --operation Write --operation DescribeConfigs`;
  const dba = new pg.Client(postgres.databaseUrl);
  await dba.connect();
  await dba.query(`create role app login password '${passwords.postgres}'; revoke create on schema public from public`);
  await dba.query(sql);
  await dba.query(`create role owner login password '${passwords.postgres}'; grant create on database postgres to owner;
    alter role owner set standard_conforming_strings = off`);
  await dba.query(`create role team login password '${passwords.postgres}'`);
  await dba.end();
  const addresses = { BOOTSTRAP: kafka.address('ADMIN'), DATABASE_URL: postgres.databaseUrl };
  await runKafkaScripts(files.dir, [rations, acls, topics, team], { ...addresses, ...principals, TEAM: 'User:team' });
  bouncer = await keep(pgBouncer(postgres));
  report = await setup({ ...settings(), tiers: ['5s'], horizon: '10s' });
}, 400_000);

afterAll(async () => {
  await Promise.all(started.map((server) => server.stop()));
  await files.close();
});

let checked = 0;
afterEach(() => {
  const said = seen.slice(checked);
  checked = seen.length;
  expect(said.filter((text) => secrets.some((secret) => text.includes(secret)))).toEqual([]);
});

function open(extra, finished = onTestFinished) {
  const connections = new Connections(settings(extra));
  finished(() => connections.close());
  return connections;
}

/** Leaves `serve` running until the test ends. */
async function deliver(id, { server, producer = server, consumer = server, delay = '1s', finished = onTestFinished }) {
  const serving = await serve(settings(server));
  const [sender, receiver] = await Promise.all([connect(settings(producer)), connect(settings(consumer))]);
  finished(() => Promise.all([serving.stop(), sender.close(), receiver.close()]));
  const received = [];
  const handlers = { '*': { transaction: async (reminder) => void received.push([reminder.id, reminder.payload]) } };
  const group = await receiver.consume({ group: 'g', from: 'oldest', handlers });
  await sender.schedule({ id, payload: { id }, delay });
  await until(() => expect(received).toContainEqual([id, { id }]));
  await group.stop();
  return sender;
}

async function refusal(attempt) {
  const error = await attempt.then(
    () => expect.unreachable('it was let in'),
    (error) => error,
  );
  see(error);
  expect(error).toMatchObject({ code: 'access-denied' });
  return error.message;
}

test('after the printed scripts, setup creates nothing, and could not have', async () => {
  expect(report).toMatchObject({ migrations: [], createdTopics: [], changedTopics: [], partitions: 1 });
  expect(await refusal(setup({ ...settings(), tiers: ['5s', '1m'] }))).toContain(`${namespace}.delay.1m`);
  const anyTopic = { namespace: 'other', brokers: kafka.address('ADMIN'), ssl: false };
  expect(await refusal(setup(settings(anyTopic)))).toContain('permission denied');
  const { stdout } = await cli(['setup', '--print', 'sql'], environment());
  expect(stdout).toContain('grant usage');
  expect(stdout).not.toContain('create function');
});

test("a team's principal and role run their own namespace, and can neither read nor change another", async () => {
  const databaseUrl = direct().replace('app:', 'team:');
  const own = { ...login('plain', 'team'), databaseUrl };
  const ripen = await deliver('of-the-team', { server: {}, producer: own, consumer: own });
  await until(async () => expect(await ripen.get('of-the-team')).toMatchObject({ id: 'of-the-team' }));
  const env = environment({ RIPEN_KAFKA_SASL: 'plain', RIPEN_KAFKA_USERNAME: 'team', DATABASE_URL: databaseUrl });
  for (const args of [
    ['token', 'create', 'ada'],
    ['resume', '--group', 'g'],
    ['lag', '--max', '1h'],
  ]) {
    const { code, stderr } = await cli(args, env);
    expect(code, stderr).toBe(0);
  }
  expect((await cli(['audit'], env)).stdout).toMatch(/as role team +token create/);
  await expect((await open(own).runtime()).db.run('delete from {ns}.audit')).rejects.toThrow('permission denied');

  // A name that begins with this team's, which a careless prefix would cover.
  const other = { namespace: `${namespace}_other`, schemaRegistryUrl: undefined };
  const administrator = { brokers: kafka.address('ADMIN'), ssl: false, databaseUrl: postgres.databaseUrl };
  await setup({ ...settings({ ...other, ...administrator }), small: true, tiers: ['5s'] });
  const neighbour = open({ ...own, ...other });
  const { names, kafka: client } = neighbour;
  const { db } = await neighbour.uncheckedRuntime();
  await refusal(
    client.writer.send({ topic: names.schedule, partition: 0 }, [{ key: 'k', value: null }], { timeoutMs: 30_000 }),
  );
  for (const topic of [names.schedule, names.tier(5000), names.ready('ordinary')]) {
    await refusal(client.read({ topic, partition: 0, offset: 0 }, 1024));
  }
  await refusal(client.admin.deleteGroups([names.consumerGroup('g', 'ordinary')]));
  for (const text of ['select from {ns}.catalog', `select {ns}.cancel('x')`, 'update {ns}.groups set paused = true']) {
    await refusal(db.run(text));
  }
});

// It mostly waits, so the managed broker's tests run beside it.
test.concurrent('the printed ACLs are enough for each principal, every role, lag, doctor and HTTP', async ({
  onTestFinished: finished,
}) => {
  const saidBefore = seen.length;
  const server = { history: '2s', cleanEvery: '1s', targetTopics: 'mail,out.*' };
  const ripen = await deliver('acls', {
    server,
    producer: login('plain', 'producer'),
    consumer: login('plain', 'consumer'),
    delay: '8s',
    finished,
  });
  const connections = open({}, finished);
  const { admin } = open({ brokers: kafka.address('ADMIN'), ssl: false }, finished).kafka;
  const targets = ['mail', 'out.sms'].map((topic) => ({ topic, partition: 0 }));
  await admin.createTopics(targets.map(({ topic }) => ({ topic, partitions: 1, replicationFactor: 1, config: {} })));
  await ripen.schedule({ id: 'direct', target: 'mail', delay: '0s' });
  // Beyond the horizon, so that it passes the scanner and the relay.
  await ripen.schedule({ id: 'parked', target: 'out.sms', delay: '12s' });
  await until(async () => expect(await admin.offsets(targets, 'end')).toMatchObject([{ offset: 1 }, { offset: 1 }]));
  const tier = { topic: connections.names.tier(5000), partition: 0 };
  await until(async () =>
    expect((await connections.kafka.admin.offsets([tier], 'start'))[0].offset).toBeGreaterThan(0),
  );
  expect(await removeGroup(await connections.runtime(), { group: 'g' }, true)).toMatchObject({ executed: true });

  const [lag, doctor] = await Promise.all([cli(['lag', '--json'], environment()), cli(['doctor'], environment())]);
  expect(JSON.parse(lag.stdout).stages.length).toBeGreaterThan(0);
  expect(doctor.code, doctor.stdout + doctor.stderr).toBe(0);
  const http = await startHttp(connections, { port: 0 });
  for (const route of ['/readyz', '/v1/lag', '/metrics', '/v1/groups', '/']) {
    const response = await fetch(http.url + route);
    see(await response.text());
    expect(response.status, route).toBe(200);
  }
  await http.stop();
  expect(seen.slice(saidBefore).filter((text) => /AUTHORIZATION_FAILED|permission denied/.test(text))).toEqual([]);
});

describe.concurrent('on a broker that behaves as managed ones do', () => {
  const extensions = { logicalCluster: 'lkc-1', identityPoolId: 'pool-1' };
  const databaseUrl = () => direct().replace('app:', 'owner:');
  const bearing = (token) => ({
    brokers: kafka.address('OAUTH'),
    ssl: false,
    sasl: { mechanism: 'oauthbearer', token, extensions },
  });
  const anonymous = (listener = 'ADMIN') => ({ brokers: kafka.address(listener), ssl: false });
  const spec = (topic, config = {}) => ({ topic, partitions: 1, replicationFactor: 1, config });
  const managed = (env) => ({ RIPEN_NAMESPACE: 'managed', DATABASE_URL: databaseUrl(), ...env });
  const oauth = (extra) =>
    managed({
      KAFKA_BROKERS: kafka.address('OAUTH'),
      RIPEN_KAFKA_SSL: 'false',
      RIPEN_KAFKA_SASL: 'oauthbearer',
      RIPEN_KAFKA_OAUTH_TOKEN_URL: `${tokens.origin}/token`,
      RIPEN_KAFKA_OAUTH_CLIENT_ID: 'owner',
      RIPEN_KAFKA_OAUTH_CLIENT_SECRET: passwords.kafka,
      RIPEN_KAFKA_OAUTH_EXTENSIONS: 'logicalCluster=lkc-1,identityPoolId=pool-1',
      ...extra,
    });
  // The AWS SDK takes the made-up keys before it looks anywhere else, and has nowhere else to look.
  const iam = (secretKey) =>
    managed({
      KAFKA_BROKERS: kafka.address('IAM'),
      RIPEN_KAFKA_SASL: 'aws-msk-iam',
      RIPEN_KAFKA_SSL_CA: path('ca.crt'),
      RIPEN_KAFKA_AWS_REGION: 'eu-west-1',
      AWS_ACCESS_KEY_ID: 'MADEUPKEYID',
      AWS_SECRET_ACCESS_KEY: secretKey,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: path('no-aws-config'),
      AWS_SHARED_CREDENTIALS_FILE: path('no-aws-credentials'),
    });
  let tokens, unasked, setUp;

  /** Connections to the managed installation, and the warnings and errors that they log. */
  function client({ onTestFinished }, extra, onWarning = (_) => {}) {
    const warnings = [];
    const warn = (_, message) => {
      warnings.push(message);
      onWarning(message);
    };
    const own = { namespace: 'managed', databaseUrl: databaseUrl(), schemaRegistryUrl: undefined };
    const options = settings({ ...own, logger: { ...logger, warn, error: warn }, ...extra });
    const connections = new Connections(options);
    onTestFinished(() => connections.close());
    return { connections, options, warnings, kafka: connections.kafka };
  }

  const findings = async (connections, check) =>
    (await runDoctor(connections)).findings.filter((finding) => finding.check === check);

  beforeAll(async () => {
    tokens = await keep(tokenServer(passwords.kafka));
    const dead = await keep(deadBroker());
    const KAFKA_BROKERS = `${kafka.address('OAUTH')},${dead.address}`;
    const args = ['setup', '--partitions', '1', '--tiers', '5s'];
    unasked = await cli(args, oauth({ KAFKA_BROKERS }));
    setUp = await cli([...args, '--replication-factor', '1'], oauth({ KAFKA_BROKERS }));
    expect(setUp.code, setUp.stderr).toBe(0);
  });

  test('a quota is waited out with no resend, and is counted and named', async (context) => {
    const { expect } = context;
    const to = { topic: 'metered', partition: 0 };
    let impatient;
    const { kafka, connections, warnings } = client(context, login('plain', 'metered'), () => {
      impatient ??= kafka.writer.send(to, records.slice(0, 1), { timeoutMs: 50 }).catch((error) => error);
    });
    // The second batch earns a throttle that is longer than the time that a reply is waited for.
    const records = Array.from({ length: 2000 }, () => ({ key: null, value: randomBytes(1000) }));
    await kafka.admin.createTopics([spec(to.topic)]);
    await kafka.writer.send(to, records, { timeoutMs: 90_000 });
    const named = expect.stringMatching(/is throttling Produce requests.*quota/);
    expect(warnings).toEqual([named]);
    expect(await impatient).toMatchObject({ code: 'kafka-unavailable', message: named });
    expect(await kafka.admin.offsets([to], 'end')).toMatchObject([{ offset: 2000 }]);
    const metrics = await renderMetrics(await connections.uncheckedRuntime());
    expect(Number(/^ripen_kafka_throttled_seconds_total{.*"Produce"} (.*)$/m.exec(metrics)[1])).toBeGreaterThan(0);
  });

  test('no call fails as logins run out', async (context) => {
    let logins = 0;
    const token = unsignedToken('owner', 3600);
    const { kafka, warnings } = client(
      context,
      bearing(async () => ++logins && token),
    );
    let calls = 0;
    for (; logins < 4; calls++) await Promise.all([kafka.admin.brokerCount(), kafka.admin.listTopics(), sleep(30)]);
    context.expect(calls).toBeGreaterThan(logins);
    // The broker would hang up at the end of each login. One stalled request may still meet that.
    context.expect(warnings.filter((text) => text.includes('closed the connection')).length).toBeLessThan(2);
  });

  // The two above mostly wait. These work, so they take turns beside them.
  describe.concurrent('meanwhile', () => {
    test.sequential('serve logs in by OAuth, and delivers what was scheduled under IAM', async (context) => {
      const { expect } = context;
      const scheduled = await cli(['schedule', '--id', 'signed', '--delay', '4s'], iam('made-up-secret-key'));
      expect(scheduled.code, scheduled.stderr).toBe(0);
      const serving = spawn(process.execPath, [CLI, 'serve'], { env: oauth({ RIPEN_LOG_LEVEL: 'debug' }) });
      serving.stderr.setEncoding('utf8').on('data', see);
      const ended = once(serving, 'close');
      context.onTestFinished(() => {
        serving.kill('SIGKILL');
        return ended;
      });
      const { options } = client(context, anonymous());
      const ripen = await connect(options);
      context.onTestFinished(() => ripen.close());
      await ripen.consume({ group: 'g', handlers: { '*': { transaction: async () => {} } } });
      await until(async () => expect(JSON.stringify(await ripen.get('signed'))).toContain('"delivered"'));
      secrets.push(...tokens.issued.map(({ token }) => token));
    });

    test.sequential.for([
      ['AWS key', () => iam('another-made-up-key')],
      ['SASL extension', () => oauth({ RIPEN_KAFKA_OAUTH_EXTENSIONS: 'logicalCluster=lkc-2' })],
    ])('a wrong %s is refused', async ([, env], { expect }) => {
      const { code, stderr } = await cli(['schedule', '--id', 'no', '--delay', '1h'], env());
      expect([code, stderr]).toEqual([1, expect.stringContaining('refused the SASL oauthbearer login')]);
    });

    test.sequential('a token is not sent in clear unless that is asked for', async ({ expect }) => {
      const args = ['schedule', '--id', 'no', '--delay', '1h', '--send-timeout', '2s'];
      const { code, stderr } = await cli(args, oauth({ RIPEN_KAFKA_SSL: '' }));
      expect([code, stderr]).toEqual([1, expect.stringContaining('RIPEN_KAFKA_SSL=false')]);
    });

    test.sequential('setup leaves out the settings that the policy refuses, says so, and keeps the rest', async (context) => {
      const { expect } = context;
      const leftOut = [...setUp.stdout.matchAll(/^Left out (\S+): .* uses (\w+)\./gm)].map(([, ...pair]) =>
        pair.join('='),
      );
      expect(leftOut).toEqual([
        'segment.bytes=1073741824',
        'min.insync.replicas=1',
        'unclean.leader.election.enable=false',
      ]);
      const { connections } = client(context, anonymous());
      expect(await findings(connections, 'topics')).toMatchObject([{ status: 'ok' }]);
      expect(await findings(connections, 'requests')).toMatchObject([{ status: 'ok' }]);
    });

    test.sequential('fewer replicas must be asked for while a broker is down, and doctor warns of them', async (context) => {
      context.expect(unasked.stderr).toMatch(/1 is live.*--replication-factor 1/);
      const replication = await findings(client(context, anonymous()).connections, 'replication');
      context
        .expect(replication)
        .toMatchObject([{ status: 'warning', fix: expect.stringContaining('min.insync.replicas=2') }]);
    });

    test.sequential('a setting that the promises need is never left out', async (context) => {
      const { expect } = context;
      const { admin } = client(context, anonymous()).kafka;
      const changes = new TopicChanges(admin);
      await expect(changes.ensure([spec('finite', { 'retention.ms': '-1' })])).rejects.toThrow(
        /at most 7 days.*allows retention.ms=-1/,
      );
      const endless = { 'retention.ms': '-1', 'message.timestamp.type': 'LogAppendTime' };
      await admin.createTopics([
        spec('finite.brief'),
        spec('unclean', { ...endless, 'unclean.leader.election.enable': 'true' }),
      ]);
      await until(() => changes.ensure([spec('unclean')]));
      expect(await changes.warnings()).toEqual([expect.stringMatching(/Left out unclean.*uses true/)]);
      await expect(refuseWeakTopics(admin, ['unclean'])).rejects.toThrow('--accept unclean.leader.election.enable');
      await refuseWeakTopics(admin, ['unclean'], ['unclean.leader.election.enable']);
      await expect(changes.ensure([spec('finite.brief')])).rejects.toThrow('at most 7 days');
    });

    test.sequential('doctor names withheld rights and their cost, and a writer says that it goes unfenced', async (context) => {
      const { expect } = context;
      const { connections, kafka, warnings } = client(context, login('plain', 'limited'));
      expect(await findings(connections, 'requests')).toMatchObject([
        { status: 'warning', message: expect.stringMatching(/no producer id, so .* cancel/) },
        { status: 'warning', message: expect.stringMatching(/delete records.*grow without limit/) },
      ]);
      await client(context, anonymous()).kafka.admin.createTopics([spec('managed-unfenced')]);
      await kafka.writer.send({ topic: 'managed-unfenced', partition: 0 }, [{ key: 'k', value: null }], {
        timeoutMs: 60_000,
      });
      expect(warnings).toContainEqual(expect.stringMatching(/no producer id.*IdempotentWrite/));
    });

    test.sequential('a request that the broker lacks is named, and is not taken for an outage', async (context) => {
      const { expect } = context;
      const { connections, kafka } = client(context, anonymous('SPARSE'));
      expect(await findings(connections, 'requests')).toMatchObject([
        { status: 'warning', message: expect.stringMatching(/Metadata in versions 0 to 9.*created again/) },
        {
          status: 'warning',
          message: expect.stringMatching(/not offer the request DeleteRecords.*grow without limit/),
        },
      ]);
      const deleting = kafka.admin.deleteRecords([{ topic: 'managed.schedule', partition: 0, offset: 1 }]);
      await expect(deleting).rejects.toMatchObject({
        code: 'invalid-settings',
        message: expect.stringContaining('DeleteRecords'),
      });
    });

    test.sequential.for([
      ['', /Set sslmode=verify-full/],
      ['sslmode=prefer', /Set sslrootcert=FILE.*sslmode=no-verify/],
      ['sslmode=require', /Set sslrootcert=FILE.*sslmode=no-verify/],
      ['sslmode=verify-ca', /Set sslrootcert=FILE/],
      ['sslrootcert=system', /Set sslrootcert=FILE/],
      ['sslmode=require&sslrootcert=DIR/absent.crt', /Check the paths in sslrootcert/],
      ['sslmode=require&sslrootcert=DIR/ca.crt', /^connected$/],
      ['sslmode=no-verify', /^connected$/],
      ['sslmode=verify-ca&uselibpqcompat=true&sslrootcert=DIR/ca.crt', /^connected$/],
    ])('a Postgres with its own authority and ?%s gives %s', async ([query, outcome], context) => {
      const url = databaseUrl().replace(/\?.*/, `?${query.replace('DIR', files.dir)}`);
      const { db } = await client(context, { databaseUrl: url }).connections.uncheckedRuntime();
      const said = await db.run('select').then(
        () => 'connected',
        (error) => error.message,
      );
      see(said);
      context.expect(said).toMatch(outcome);
    });
  });
});

test('a missing ACL is named', async () => {
  const [consumer, producer] = await Promise.all(
    ['consumer', 'producer'].map((user) => connect(settings(login('plain', user)))),
  );
  onTestFinished(() => Promise.all([consumer.close(), producer.close()]));
  const writing = await refusal(consumer.schedule({ id: 'no', delay: '1s' }));
  expect(writing).toMatch(new RegExp(`topic "${namespace}.schedule".*--print acls`));
  const reading = await refusal(producer.consume({ group: 'no', handlers: { '*': { transaction: async () => {} } } }));
  expect(reading).toMatch(new RegExp(`topic "${namespace}.ready".*--print acls`));
});

test.each([
  ['TLS', () => ({ brokers: kafka.address('TLS') })],
  [
    'mutual TLS',
    () => ({
      brokers: kafka.address('MTLS'),
      ssl: { ca: pem('ca.crt'), cert: pem('serve.crt'), key: pem('serve.key') },
    }),
  ],
  ['SCRAM-SHA-256', () => login('scram-sha-256')],
  ['SCRAM-SHA-512', () => login('scram-sha-512')],
  ['OAUTHBEARER', () => bearer(3600)],
  ['PgBouncer', () => ({ databaseUrl: pooled() })],
])('a reminder is delivered over %s', async (id, server) => {
  const ripen = await deliver(id, { server: server() });
  await until(async () => expect(JSON.stringify(await ripen.get(id))).toContain('"delivered"'));
});

test.each([
  ['PLAIN password', () => login('plain', 'serve', passwords.wrong), /Kafka.*username and password/],
  ['SCRAM password', () => login('scram-sha-512', 'serve', passwords.wrong), /Kafka.*username and password/],
  ['token', () => bearer(-3600), /Kafka.*token/],
  ['certificate authority', () => ({ ssl: true }), /TLS with Kafka/],
  ['client certificate', () => ({ brokers: kafka.address('MTLS') }), /TLS with Kafka/],
  ['registry password', () => ({ schemaRegistryUrl: registryUrl(passwords.wrong) }), /registry.*password/],
  ['Postgres password', () => ({ databaseUrl: direct(passwords.wrong) }), /Postgres.*password/],
  ['PgBouncer password', () => ({ databaseUrl: pooled(passwords.wrong) }), /Postgres.*authentication failed/],
])('a wrong %s is refused, not waited out as an outage', async (_, wrong, reason) => {
  expect(await refusal(serve(settings(wrong())).then((server) => server.stop()))).toMatch(reason);
  const http = await startHttp(open(wrong()), { port: 0 });
  for (const route of ['/readyz', '/v1/lag', '/metrics']) see(await (await fetch(http.url + route)).text());
  await http.stop();
});

test.each([
  ['Kafka', () => login('scram-sha-256', 'serve', passwords.wrong)],
  ['registry', () => ({ schemaRegistryUrl: registryUrl(passwords.wrong) })],
])('a producer and a consumer with a wrong %s password do not wait for the send timeout', async (server, wrong) => {
  const using = async (use) => {
    const ripen = await connect(settings({ ...wrong(), sendTimeout: '1h' }));
    await use(ripen).finally(() => ripen.close());
  };
  const reason = new RegExp(`${server}.*password`);
  expect(await refusal(using((ripen) => ripen.schedule({ id: 'no', delay: '1s' })))).toMatch(reason);
  const handlers = { '*': { transaction: async () => {} } };
  expect(await refusal(using((ripen) => ripen.consume({ group: 'g', handlers })))).toMatch(reason);
});

test('doctor names each wrong password, and lag fails on one', async () => {
  const env = environment({
    RIPEN_KAFKA_PASSWORD: passwords.wrong,
    DATABASE_URL: direct(passwords.wrong),
    SCHEMA_REGISTRY_URL: registryUrl(passwords.wrong),
  });
  const [doctor, lag] = await Promise.all([cli(['doctor'], env), cli(['lag'], env)]);
  expect(doctor.code).toBe(3);
  for (const server of [/Kafka.*login.\s+Fix.*password/, /Postgres.*password/, /registry.*401.*\s+Fix.*password/])
    expect(doctor.stdout).toMatch(server);
  expect(lag).toMatchObject({ code: 1, stderr: expect.stringContaining('password authentication failed') });
});
