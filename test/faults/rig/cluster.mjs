/** The servers of a run, all on loopback. Ripen reaches Kafka and Postgres through proxies, and the harness directly. */
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { steppedClock, UNLINGERING } from './clock.mjs';
import { startDatabase } from './database.mjs';
import { kafkaTools } from './kafka-tools.mjs';
import { isNode, LOOPBACK, startProxy, watchKafka } from './proxy.mjs';
import { startZooKeeper, ZOOKEEPER_PROPERTIES } from './zookeeper.mjs';

const JVM_ARGS = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];
const POSTGRES = { shared_buffers: '256MB', autovacuum_naptime: '5s', max_wal_size: '256MB' };

function brokerProperties(node, nodes, isKRaft) {
  const replicas = nodes.length;
  const at = (port) => `${LOOPBACK}:${port}`;
  const controller = (port) => (isKRaft ? `,CONTROLLER://${at(port)}` : '');
  return {
    ...(!isKRaft && ZOOKEEPER_PROPERTIES),
    'node.id': node.id,
    'controller.quorum.voters': nodes.map(({ id, voterPort }) => `${id}@${at(voterPort)}`).join(','),
    listeners: `PLAINTEXT://${at(node.port)},DIRECT://${at(node.directPort)}${controller(node.controllerPort)}`,
    'advertised.listeners': `PLAINTEXT://${at(node.advertisedPort)},DIRECT://${at(node.directPort)}${controller(node.voterPort)}`,
    'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT',
    'inter.broker.listener.name': 'DIRECT',
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 3,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': Math.min(replicas, 2),
    'min.insync.replicas': Math.min(replicas, 2),
    // Short, so that a fault of a few seconds is a failover.
    'broker.heartbeat.interval.ms': 500,
    'broker.session.timeout.ms': 3000,
    'replica.lag.time.max.ms': 4000,
    'replica.fetch.backoff.ms': 200,
    'transaction.abort.timed.out.transaction.cleanup.interval.ms': 500,
    'leader.imbalance.check.interval.seconds': 20,
    'num.network.threads': 1,
    'num.io.threads': 4,
    'log.segment.delete.delay.ms': 1000,
  };
}

/** With `stepsClocks`, Postgres and the first broker each get a clock of their own. */
export async function startCluster(build, options = {}) {
  const {
    brokerCount = 3,
    zookeeper: withZooKeeper,
    kafka: version = withZooKeeper ? '3.9.2' : undefined,
    stepsClocks,
  } = options;
  const { installMissing } = await build.load('dev/installers.js');
  await installMissing(['java', 'maven', 'postgres'], { progress: console.error });
  const { freePort } = await build.load('dev/ports.js');
  const { newClusterId, startKafkaNode } = await build.load('dev/kafka-node.js');
  const { startRegistry } = await build.load('dev/registry.js');
  const { kafkaJars, KAFKA_VERSION } = await build.load('dev/jars.js');
  const classpath = await kafkaJars({ version });
  const zookeeper = withZooKeeper ? await startZooKeeper(build, classpath, JVM_ARGS) : undefined;

  const nodes = [];
  for (let id = 1; id <= brokerCount; id++) {
    const [port, advertisedPort, directPort, controllerPort, voterPort] = await Promise.all(
      [1, 2, 3, 4, 5].map(freePort),
    );
    nodes.push({ id, port, advertisedPort, directPort, controllerPort, voterPort });
  }
  // The nodes reach the controllers through proxies too, and need them to start. With ZooKeeper, each node's
  // proxy leads there.
  const controllers = await Promise.all(
    nodes.map((node) =>
      zookeeper ? zookeeper.proxyAt(node.voterPort) : startProxy(node.voterPort, node.controllerPort, watchKafka),
    ),
  );
  const common = { version, clusterId: newClusterId(), heapMb: 512, jvmArgs: JVM_ARGS };
  const clocks = stepsClocks ? { postgres: steppedClock(), broker: steppedClock() } : {};
  const envOf = ({ id }) => (id === 1 ? clocks.broker?.env : undefined);
  async function startBroker(node) {
    const properties = { ...brokerProperties(node, nodes, !zookeeper), ...(envOf(node) && UNLINGERING) };
    const own = { ...common, ...node, env: envOf(node), properties };
    if (!zookeeper) return startKafkaNode(own);
    return zookeeper.adopt(node.id, await startKafkaNode({ ...own, zookeeper: `${LOOPBACK}:${node.voterPort}` }));
  }
  const [postgres, registry, ...brokers] = await Promise.all([
    startDatabase(build, POSTGRES, clocks.postgres?.env),
    startRegistry(),
    ...nodes.map(startBroker),
  ]);
  const proxies = {
    controllers,
    kafka: await Promise.all(nodes.map((node) => startProxy(node.advertisedPort, node.port, watchKafka))),
    postgres: [postgres.proxy],
  };
  const kafka = kafkaTools(nodes.map(({ directPort }) => directPort));
  await kafka.inSync();
  const servers = {
    registry,
    ...(zookeeper && { zookeeper }),
    ...Object.fromEntries(brokers.map((b, index) => [`broker-${index + 1}`, b])),
  };

  return {
    version: `${version ?? KAFKA_VERSION}${zookeeper ? ' with ZooKeeper' : ''}`,
    brokers,
    nodes: nodes.map(({ id, directPort }) => ({
      id,
      directBroker: `${LOOPBACK}:${directPort}`,
      proxy: proxies.kafka[id - 1],
    })),
    postgres,
    registry,
    proxies,
    kafka,
    clocks,
    pool: postgres.pool,
    settings: {
      brokers: brokers.map(({ broker }) => broker),
      databaseUrl: postgres.url,
      schemaRegistryUrl: registry.registryUrl,
    },
    /** Parts one node from the controllers, its own too, or from ZooKeeper, and leaves its other connections be. Returns the mend. */
    cutFromControllers(id) {
      for (const [index, proxy] of controllers.entries())
        proxy.refuses = nodes[index].id === id ? () => true : isNode(id);
      return () => {
        for (const proxy of controllers) proxy.refuses = () => false;
      };
    },
    keepLogs(dir) {
      postgres.keepLog(join(dir, 'postgres.log'));
      for (const [name, { logFile }] of Object.entries(servers)) copyFileSync(logFile, join(dir, `${name}.log`));
    },
    async stop() {
      for (const proxy of Object.values(proxies).flat()) proxy.close();
      await Promise.all([postgres, ...Object.values(servers)].map((server) => server.stop()));
      for (const clock of Object.values(clocks)) clock.remove();
    },
  };
}
