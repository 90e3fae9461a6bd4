/** Secured servers on loopback, with a certificate authority and passwords of their own. */
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { kafkaJars } from '../../src/dev/jars.js';
import { startKafkaNode } from '../../src/dev/kafka-node.js';
import { launch } from '../../src/dev/local-server.js';
import { freePort } from '../../src/dev/ports.js';
import { startPostgres } from '../../src/dev/postgres.js';
import { findProgram, requireJava } from '../../src/dev/programs.js';
import { Workspace } from '../../src/dev/workspace.js';

export const run = promisify(execFile);
const secret = () => randomBytes(12).toString('hex');
export const passwords = { kafka: secret(), postgres: secret(), registry: secret(), wrong: secret() };

/** Writes ca.crt, and a .crt and .key for `server` and for the client `serve`. */
export async function makeCertificates(dir) {
  const make = (name, extra) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
    const args = `req -x509 -days 2 -subj /CN=${name} -out ${name}.crt ${key} ${extra}`;
    return run('openssl', args.trim().split(' '), { cwd: dir });
  };
  const leaf = '-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE';
  await make('ca', '');
  await make('server', `${leaf} -addext subjectAltName=IP:127.0.0.1,DNS:localhost`);
  await make('serve', leaf);
}

/**
 * ADMIN, TLS and SPARSE know no user, and are above the ACLs, as are the users `owner` and `metered`. OAUTH ends a login
 * after 6 s, IAM takes AWS's signatures, and SPARSE is behind `sparseProxy`. Managed.java has the plug-ins.
 */
export async function securedKafka(dir) {
  const protocols = {
    ADMIN: 'PLAINTEXT',
    TLS: 'SSL',
    MTLS: 'SSL',
    SASL: 'SASL_SSL',
    OAUTH: 'SASL_PLAINTEXT',
    IAM: 'SASL_SSL',
    SPARSE: 'PLAINTEXT',
    CONTROLLER: 'PLAINTEXT',
  };
  const ports = {};
  for (const name of Object.keys(protocols)) ports[name] = await freePort();
  const address = (name) => `127.0.0.1:${ports[name]}`;
  const listeners = Object.keys(protocols).map((name) => `${name}://${address(name)}`);
  const proxy = await sparseProxy(ports.SPARSE);
  ports.SPARSE = proxy.port;
  const advertised = Object.keys(protocols).map((name) => `${name}://${address(name)}`);
  const plugIns = fileURLToPath(new URL('Managed.java', import.meta.url));
  const classes = join(dir, 'classes');
  await run('javac', ['-J-XX:TieredStopAtLevel=1', '-proc:none', '-cp', await kafkaJars(), '-d', classes, plugIns]);
  const tokens = (listener, handler) => ({
    [`listener.name.${listener}.sasl.enabled.mechanisms`]: 'OAUTHBEARER',
    [`listener.name.${listener}.oauthbearer.sasl.server.callback.handler.class`]: handler,
    ...login('oauthbearer', 'oauthbearer.OAuthBearerLoginModule', 'unsecuredLoginStringClaim_sub="broker"', listener),
  });
  const keystore = join(dir, 'keystore.pem');
  writeFileSync(keystore, ['server.key', 'server.crt'].map((file) => readFileSync(join(dir, file))).join(''));
  const login = (mechanism, module, options = '', listener = 'sasl') => ({
    [`listener.name.${listener}.${mechanism}.sasl.jaas.config`]: `org.apache.kafka.common.security.${module} required ${options};`,
  });
  const users = ['producer', 'consumer', 'serve', 'limited', 'metered', 'team'].map(
    (user) => `user_${user}="${passwords.kafka}"`,
  );
  const scram = (bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=serve,password=${passwords.kafka}]`];
  const node = await startKafkaNode({
    controllerPort: ports.CONTROLLER,
    heapMb: 512,
    classes,
    formatArgs: [...scram(256), ...scram(512)],
    properties: {
      listeners: listeners.join(),
      'advertised.listeners': advertised.slice(0, -1).join(),
      'listener.security.protocol.map': Object.entries(protocols)
        .map((pair) => pair.join(':'))
        .join(),
      'inter.broker.listener.name': 'ADMIN',
      'authorizer.class.name': 'Managed$Rights',
      'create.topic.policy.class.name': 'Managed$Policy',
      'alter.config.policy.class.name': 'Managed$Policy',
      'num.network.threads': 1,
      'super.users': 'User:ANONYMOUS;User:owner;User:metered',
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': keystore,
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': join(dir, 'ca.crt'),
      'ssl.principal.mapping.rules': 'RULE:^CN=(.*)$/$1/,DEFAULT',
      'listener.name.mtls.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      ...login('plain', 'plain.PlainLoginModule', users.join(' ')),
      ...login('scram-sha-256', 'scram.ScramLoginModule'),
      ...login('scram-sha-512', 'scram.ScramLoginModule'),
      ...login('oauthbearer', 'oauthbearer.OAuthBearerLoginModule', 'unsecuredLoginStringClaim_sub="broker"'),
      ...tokens('oauth', 'Managed$Extensions'),
      ...tokens('iam', 'Managed$Iam'),
      'listener.name.oauth.oauthbearer.connections.max.reauth.ms': 6000,
    },
  });
  return { address, stop: () => node.stop().then(proxy.stop) };
}

/** Makes a broker say that it lacks DeleteRecords, and Metadata beyond version 9. */
async function sparseProxy(port) {
  const [METADATA, API_VERSIONS, DELETE_RECORDS] = [3, 18, 21];
  const server = createTcpServer((client) => {
    const broker = connect(port, '127.0.0.1');
    for (const socket of [client, broker]) socket.setNoDelay().on('error', () => {});
    client.on('close', () => broker.destroy());
    broker.on('close', () => client.destroy());
    const asked = [];
    relay(client, broker, (request) => asked.push(request.readInt16BE(4)));
    relay(broker, client, (answer) => {
      if (asked.shift() !== API_VERSIONS) return;
      for (let at = 14; at < answer.length; at += 6) {
        if (answer.readInt16BE(at) === METADATA) answer.writeInt16BE(9, at + 4);
        if (answer.readInt16BE(at) === DELETE_RECORDS) answer.writeInt16BE(999, at);
      }
    });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { port: server.address().port, stop: () => void server.close() };
}

/** Passes Kafka's messages on, each after `inspect` has seen it whole. */
function relay(from, to, inspect) {
  let bytes = Buffer.alloc(0);
  from.on('data', (chunk) => {
    bytes = Buffer.concat([bytes, chunk]);
    while (bytes.length >= 4 && bytes.length >= 4 + bytes.readInt32BE()) {
      const message = bytes.subarray(0, 4 + bytes.readInt32BE());
      bytes = bytes.subarray(message.length);
      inspect(message);
      to.write(message);
    }
  });
}

/** A broker that is down: its port hangs up. */
export async function deadBroker() {
  const server = createTcpServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${server.address().port}`, stop: () => void server.close() };
}

/** Runs the scripts with `sh`, and the calls that they make with Kafka's own tools. */
export async function runKafkaScripts(dir, scripts, env) {
  const calls = join(dir, 'calls');
  const recorder = `#!/bin/sh\n{ printf '%s\\t' "$(basename "$0")" "$@"; echo; } >> "$CALLS"\n`;
  for (const tool of ['kafka-topics.sh', 'kafka-acls.sh', 'kafka-configs.sh'])
    writeFileSync(join(dir, tool), recorder, { mode: 0o755 });
  const PATH = `${dir}:${process.env.PATH}`;
  for (const script of scripts) await run('sh', ['-c', script], { env: { ...env, PATH, CALLS: calls } });
  const program = fileURLToPath(new URL('KafkaTools.java', import.meta.url));
  const jvm = ['-XX:TieredStopAtLevel=1', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  await run(await requireJava(), [...jvm, '-cp', await kafkaJars({ tools: true }), program, calls]);
}

/** The roles `app`, `owner` and `team` get in only with TLS and their password. */
export function securedPostgres(dir) {
  return startPostgres({
    settings: { ssl: 'on', shared_buffers: '32MB' },
    configure(data, owner) {
      const rules = 'host all postgres 127.0.0.1/32 trust\nhostssl all app,owner,team 127.0.0.1/32 scram-sha-256\n';
      writeFileSync(join(data, 'pg_hba.conf'), rules);
      for (const file of ['server.crt', 'server.key']) {
        writeFileSync(join(data, file), readFileSync(join(dir, file)), { mode: 0o600 });
        if (owner) chownSync(join(data, file), owner.uid, owner.gid);
      }
    },
  });
}

/** In transaction mode, with fewer connections than its clients have, so that they must share them. */
export async function pgBouncer(postgres, database = '') {
  const program = findProgram('pgbouncer') ?? '/usr/sbin/pgbouncer';
  // It refuses to run as root, as Postgres does.
  const { uid, gid } = statSync(postgres.dir);
  const user = process.getuid() === 0 ? { uid, gid } : undefined;
  const workspace = new Workspace({ title: 'PgBouncer', errorCode: 'database-unavailable', user });
  const port = await freePort();
  const settings = [
    '[databases]',
    `postgres = host=127.0.0.1 port=${postgres.port} ${database}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'pool_mode = transaction',
    'default_pool_size = 4',
    'auth_type = scram-sha-256',
    'auth_file = users.txt',
    'server_tls_sslmode = require',
  ];
  writeFileSync(join(workspace.dir, 'pgbouncer.ini'), `${settings.join('\n')}\n`);
  writeFileSync(join(workspace.dir, 'users.txt'), `"app" "${passwords.postgres}"\n`);
  const { stop } = await launch(workspace, {
    spawn: () => workspace.spawn(program, ['pgbouncer.ini']),
    isReady: (running) => running.output().includes('process up'),
    shutdownSignal: 'SIGINT',
  });
  return { port, stop };
}

/** Basic auth in front of a registry. Its refusals echo the credentials, as a careless proxy's might. */
export async function guardedRegistry(registryUrl) {
  const expected = `Basic ${btoa(`ripen:${passwords.registry}`)}`;
  const server = createServer((incoming, outgoing) => {
    const { authorization, host: _, ...headers } = incoming.headers;
    if (authorization !== expected) {
      outgoing.writeHead(401, { 'content-type': 'application/json' });
      return outgoing.end(JSON.stringify({ message: `refused ${atob(authorization?.slice(6) ?? '')}` }));
    }
    const forwarded = request(registryUrl + incoming.url, { method: incoming.method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, stop: () => server.close().closeAllConnections() };
}
