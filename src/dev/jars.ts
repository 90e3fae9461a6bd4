/** Fetches the jars of Kafka and the schema registry with Maven, and caches them. */

import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { type ErrorCode, invalidInput } from '../core/errors.js';
import { cacheDir } from './cache.js';
import type { LaunchOptions } from './local-server.js';
import { requireJava, requirePath } from './programs.js';
import { Workspace } from './workspace.js';

export const KAFKA_VERSION = '4.4.0';
export const REGISTRY_VERSION = '2.3.1.Final';

const PLUGIN = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1';
const REGISTRY_ENTRY = `apicurio-${REGISTRY_VERSION}`;

type DownloadOptions = Pick<LaunchOptions, 'progress' | 'signal'>;

export interface KafkaJarsOptions extends DownloadOptions {
  version?: string;
  /** Adds Kafka's command-line tools, such as `org.apache.kafka.tools.ConsoleProducer`. */
  tools?: boolean;
}

/** A classpath for `java -cp`. Maven downloads the jars the first time. */
export async function kafkaJars(options: KafkaJarsOptions = {}): Promise<string> {
  const { version = KAFKA_VERSION, tools = false } = options;
  if (!/^\d+\.\d+\.\d+$/.test(version)) {
    throw invalidInput('version', `${JSON.stringify(version)} is no Kafka version. Write one like ${KAFKA_VERSION}.`);
  }
  const entry = `kafka-${version}${tools ? '-tools' : ''}`;
  const about = { title: `Kafka ${version}`, errorCode: 'kafka-unavailable' } as const;
  const dir = await cached(entry, about, options, async (workspace) => {
    const artifacts = ['kafka_2.13', ...(tools ? ['kafka-tools'] : [])];
    const dependencies = artifacts.map((artifact) => dependency('org.apache.kafka', artifact, version));
    dependencies.unshift(dependency('org.slf4j', 'slf4j-simple', '1.7.36'));
    writeFileSync(join(workspace.dir, 'pom.xml'), pom(dependencies));
    // The tools bring logging back ends of their own, which would compete with the simple one.
    const others = 'log4j-slf4j-impl,slf4j-reload4j';
    await maven(workspace, [`${PLUGIN}:copy-dependencies`, `-DexcludeArtifactIds=${others}`], options.signal);
  });
  return join(dir, '*');
}

/** The path of Apicurio's runnable jar. Maven downloads it the first time. */
export async function registryJar(options: DownloadOptions = {}): Promise<string> {
  const about = { title: 'The schema registry', errorCode: 'registry-unavailable' } as const;
  const dir = await cached(REGISTRY_ENTRY, about, options, async (workspace) => {
    const artifact = `io.apicurio:apicurio-registry-app:${REGISTRY_VERSION}:tar.gz:all`;
    writeFileSync(join(workspace.dir, 'pom.xml'), pom([]));
    await maven(workspace, [`${PLUGIN}:unpack`, `-Dartifact=${artifact}`], options.signal);
  });
  return join(dir, readdirSync(dir).find((name) => name.endsWith('runner.jar')) ?? 'runner.jar');
}

/** Whether a server's default version can start without Maven. */
export function isCached(server: 'kafka' | 'registry'): boolean {
  return existsSync(join(cacheDir(), server === 'kafka' ? `kafka-${KAFKA_VERSION}` : REGISTRY_ENTRY));
}

/** Downloads take turns: they need the same Maven plugin, and would each fetch it. */
let downloads: Promise<unknown> = Promise.resolve();

/** An entry is built aside and renamed into place, so it is whole or absent, whoever races or dies. */
async function cached(
  entry: string,
  about: { title: string; errorCode: ErrorCode },
  { progress, signal }: DownloadOptions,
  build: (workspace: Workspace) => Promise<void>,
): Promise<string> {
  const target = join(cacheDir(), entry);
  if (existsSync(target)) return target;
  const turn = downloads.then(async () => {
    signal?.throwIfAborted();
    if (existsSync(target)) return;
    progress?.(`Downloading ${entry} to ${cacheDir()} (first run only)`);
    const workspace = new Workspace({ ...about, parent: cacheDir() });
    const startedMs = performance.now();
    const ticker = setInterval(() => {
      const log = existsSync(workspace.logFile) ? readFileSync(workspace.logFile, 'utf8') : '';
      const seconds = Math.round((performance.now() - startedMs) / 1000);
      progress?.(`Downloading ${entry}: ${log.match(/Downloaded from/g)?.length ?? 0} files after ${seconds} s`);
    }, 5000);
    try {
      await build(workspace);
      renameSync(join(workspace.dir, 'out'), target);
    } catch (error) {
      // If the entry is there after all, another process won the race.
      if (!existsSync(target)) throw error;
    } finally {
      clearInterval(ticker);
      await workspace.close();
    }
  });
  downloads = turn.catch(() => {});
  await turn;
  return target;
}

/** Maven is used, not plain HTTP, because it resolves the dependencies and knows the user's mirrors and proxies. */
async function maven(workspace: Workspace, args: string[], signal?: AbortSignal): Promise<void> {
  const mvn = await requirePath('maven');
  // Maven looks for Java on PATH, where conda's and Homebrew's are not.
  const PATH = `${dirname(await requireJava())}${delimiter}${process.env.PATH}`;
  const common = [
    '--batch-mode',
    '--strict-checksums',
    // Otherwise Maven remembers a failed download for a day.
    '--update-snapshots',
    // Resumable downloads share one partial file between processes.
    '-Daether.connector.resumeDownloads=false',
    `-DoutputDirectory=${join(workspace.dir, 'out')}`,
  ];
  await workspace.run(mvn, [...common, ...args], signal, { PATH });
}

function dependency(group: string, artifact: string, version: string): string {
  return `<dependency>${coordinates(group, artifact, version)}</dependency>`;
}

function pom(dependencies: string[]): string {
  const head = `<modelVersion>4.0.0</modelVersion>${coordinates('ripen', 'download', '1')}`;
  return `<project>${head}<dependencies>${dependencies.join('')}</dependencies></project>`;
}

function coordinates(group: string, artifact: string, version: string): string {
  return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
}
