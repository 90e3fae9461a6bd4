/** Configures and starts one local Kafka node. */

import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { kafkaJars } from './jars.js';
import { type LaunchOptions, type LocalServer, launch, type ServerRecipe } from './local-server.js';
import { freePort, LOOPBACK } from './ports.js';
import { requireJava } from './programs.js';
import { Workspace } from './workspace.js';

type Properties = Record<string, string | number | boolean>;

/** What a cluster of one needs, and groups that form and fail over quickly. */
export const SINGLE_NODE: Properties = {
  'process.roles': 'broker,controller',
  'node.id': 1,
  'controller.listener.names': 'CONTROLLER',
  'offsets.topic.replication.factor': 1,
  'offsets.topic.num.partitions': 4,
  'transaction.state.log.replication.factor': 1,
  'transaction.state.log.min.isr': 1,
  'transaction.state.log.num.partitions': 4,
  'share.coordinator.state.topic.replication.factor': 1,
  'share.coordinator.state.topic.min.isr': 1,
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 1000,
  'auto.create.topics.enable': false,
  'log.cleaner.dedupe.buffer.size': 16 * 1024 * 1024,
};

const QUICK_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];

export interface KafkaNodeOptions extends LaunchOptions {
  version?: string;
  /** Where the plaintext listener binds. The default is a free port. */
  port?: number;
  /** The port that clients and other brokers are told, when a proxy stands in front of `port`. */
  advertisedPort?: number;
  controllerPort?: number;
  /** The same for all nodes of a cluster: see `newClusterId`. */
  clusterId?: string;
  /** The address of a ZooKeeper to use in place of KRaft, with a `version` before 4. */
  zookeeper?: string;
  /** Overrides of server.properties, such as `node.id`, `controller.quorum.voters` or `listeners`. */
  properties?: Properties;
  /** More arguments for `kafka-storage format`, such as `--add-scram`. */
  formatArgs?: string[];
  jvmArgs?: string[];
  /** A folder of further classes, such as a topic policy. */
  classes?: string;
  /** Lets the JVM optimise as it does in production, which takes most of a core for the first minutes. */
  optimised?: boolean;
  heapMb?: number;
}

export interface KafkaNode extends LocalServer {
  readonly port: number;
  /** The advertised `host:port` of the default listener. */
  readonly broker: string;
}

export function newClusterId(): string {
  // Kafka's tools would take an id that begins with a dash for a flag.
  return Buffer.concat([Buffer.of(1), randomBytes(15)]).toString('base64url');
}

/** Starts one node on loopback. Start a cluster's nodes together: none is ready until they have a quorum. */
export async function startKafkaNode(options: KafkaNodeOptions = {}): Promise<KafkaNode> {
  const { version, zookeeper, dir, progress, signal, heapMb = 1024, jvmArgs = [], formatArgs = [] } = options;
  const java = await requireJava();
  const classpath = await kafkaJars({ version, progress, signal });
  const port = options.port ?? (await freePort());
  const controller = `${LOOPBACK}:${options.controllerPort ?? (await freePort())}`;
  const broker = `${LOOPBACK}:${options.advertisedPort ?? port}`;

  const lastSignal = dir ? 'SIGTERM' : 'SIGKILL';
  const workspace = new Workspace({ title: 'Kafka', errorCode: 'kafka-unavailable', dir, lastSignal });
  const properties = {
    ...SINGLE_NODE,
    'controller.quorum.voters': `${options.properties?.['node.id'] ?? 1}@${controller}`,
    listeners: `PLAINTEXT://${LOOPBACK}:${port},CONTROLLER://${controller}`,
    'advertised.listeners': `PLAINTEXT://${broker}`,
    ...(zookeeper && {
      'zookeeper.connect': zookeeper,
      'process.roles': '',
      'controller.listener.names': '',
      listeners: `PLAINTEXT://${LOOPBACK}:${port}`,
    }),
    'log.dirs': 'data',
    ...options.properties,
  };
  const jvm = [
    '-XX:-UsePerfData',
    `-Djava.io.tmpdir=${workspace.dir}`,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    '-Dorg.slf4j.simpleLogger.showDateTime=true',
    '-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS',
    '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info',
    '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info',
    ...jvmArgs,
    '-cp',
    options.classes ? `${classpath}${delimiter}${options.classes}` : classpath,
  ];
  const tuning = [`-Xmx${heapMb}m`, ...(options.optimised ? [] : QUICK_JVM)];
  const recipe: ServerRecipe = {
    async prepare() {
      const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`);
      writeFileSync(join(workspace.dir, 'server.properties'), lines.join(''), { mode: 0o600 });
      if (zookeeper || existsSync(join(workspace.dir, 'data', 'meta.properties'))) return;
      const format = ['format', '-t', options.clusterId ?? newClusterId(), '-c', 'server.properties', ...formatArgs];
      await workspace.run(java, [...QUICK_JVM, ...jvm, 'kafka.tools.StorageTool', ...format], signal);
    },
    spawn: () => workspace.spawn(java, [...tuning, ...jvm, 'kafka.Kafka', 'server.properties'], options.env),
    // The log tells it whatever the listeners are, TLS and SASL included.
    isReady: (running) => /Kafka Server started|KafkaServer id=\d+\] started/.test(running.output()),
    shutdownSignal: 'SIGTERM',
  };
  return Object.assign(await launch(workspace, recipe, signal), { port, broker });
}
