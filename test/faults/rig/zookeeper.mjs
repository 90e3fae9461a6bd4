/** One ZooKeeper server, for a Kafka 3 that does not use KRaft. Its classes are among Kafka's jars. */
import { writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { LOOPBACK, startProxy } from './proxy.mjs';
import { until } from './waiting.mjs';

/** For the brokers. The session is short, so that a fault of a few seconds is a failover. */
export const ZOOKEEPER_PROPERTIES = { 'zookeeper.session.timeout.ms': 3000, 'zookeeper.connection.timeout.ms': 60_000 };

export async function startZooKeeper(build, classpath, jvmArgs) {
  const { launch } = await build.load('dev/local-server.js');
  const { freePort } = await build.load('dev/ports.js');
  const { requireJava } = await build.load('dev/programs.js');
  const { Workspace } = await build.load('dev/workspace.js');
  const [java, port] = await Promise.all([requireJava(), freePort()]);
  const ask = (command) => text(net.connect(port, LOOPBACK).end(command));

  const workspace = new Workspace({ title: 'ZooKeeper', errorCode: 'kafka-unavailable' });
  const settings = [
    `clientPortAddress=${LOOPBACK}`,
    `clientPort=${port}`,
    'dataDir=./data',
    'tickTime=500',
    'admin.enableServer=false',
    '4lw.commands.whitelist=srvr,dump',
  ];
  writeFileSync(join(workspace.dir, 'zoo.cfg'), settings.join('\n'));
  const main = 'org.apache.zookeeper.server.ZooKeeperServerMain';
  const server = await launch(workspace, {
    spawn: () => workspace.spawn(java, ['-Xmx128m', ...jvmArgs, '-cp', classpath, main, './zoo.cfg']),
    isReady: async () => (await ask('srvr').catch(() => '')).includes('Mode: standalone'),
    shutdownSignal: 'SIGTERM',
  });

  return Object.assign(server, {
    proxyAt: (proxyPort) => startProxy(proxyPort, port, () => ({ request() {}, isWriteReply: () => false })),
    /** A broker exits if the session of its last run still holds its id, so its `restart` is made to wait. */
    adopt(id, broker) {
      const { restart } = broker;
      broker.restart = async () => {
        await broker.shutDown();
        await until('a session to end', async () => !(await ask('dump')).includes(`/brokers/ids/${id}\n`));
        await restart();
      };
      return broker;
    },
  });
}
