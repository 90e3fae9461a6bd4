/** Shell scripts of Kafka's own tools, for an administrator to run. Each passes its arguments on to the tool. */
import { shellWord } from '../../core/input/shell-word.js';
import { LANES } from '../../core/model.js';
import type { Names } from '../../core/names.js';
import type { TopicSpec } from '../../kafka/types.js';

type Pattern = 'literal' | 'prefixed';

const each = (flag: string, values: readonly string[]) => values.map((value) => `${flag} ${shellWord(value)}`);

function preamble(brokers: readonly string[]): string[] {
  return [
    '#!/bin/sh',
    '# Arguments go to each command, as in: sh this-file --command-config admin.properties',
    'set -e',
    `[ -n "$BOOTSTRAP" ] || BOOTSTRAP=${shellWord(brokers.join(',') || 'localhost:9092')}`,
  ];
}

export function topicScript(specs: readonly TopicSpec[], brokers: readonly string[]): string {
  const commands = specs.map(({ topic, partitions, replicationFactor, config }) =>
    [
      `kafka-topics.sh --bootstrap-server "$BOOTSTRAP" "$@" --create --if-not-exists --topic ${topic}`,
      `--partitions ${partitions} --replication-factor ${replicationFactor}`,
      ...Object.entries(config).map(([name, value]) => `--config ${name}=${value}`),
    ].join(' '),
  );
  return [...preamble(brokers), '', ...commands].join('\n');
}

function allow(who: string, operations: string[], pattern: Pattern, flag: string, resources: string[]): string[] {
  if (resources.length === 0) return [];
  const words = [
    `kafka-acls.sh --bootstrap-server "$BOOTSTRAP" "$@" --add --allow-principal "$${who}"`,
    ...each('--operation', operations),
    `--resource-pattern-type ${pattern}`,
    ...each(flag, resources),
  ];
  return [words.join(' ')];
}

/** Read, Write and Delete each imply Describe. Nothing here allows creating or altering. */
export function aclScript(names: Names, targetTopics: readonly string[], brokers: readonly string[]): string {
  const { namespace, schedule, binding } = names;
  const ready = LANES.map((lane) => names.ready(lane));
  const consumerGroups = LANES.map((lane) => names.consumerGroup('', lane));
  const onTopics = ['Read', 'Write', 'Delete', 'DescribeConfigs'];
  // To Kafka, the literal name * is every topic.
  const isPrefix = (rule: string) => rule.endsWith('*') && rule !== '*';
  const targetNames = targetTopics.filter((rule) => !isPrefix(rule));
  const targetPrefixes = targetTopics.filter(isPrefix).map((rule) => rule.slice(0, -1));
  const principal = (who: string) => `[ -n "$${who}" ] || ${who}=User:${namespace}-${who.toLowerCase()}`;
  return [
    ...preamble(brokers),
    ...['PRODUCER', 'CONSUMER', 'SERVE'].map(principal),
    '',
    '# Whoever schedules or cancels.',
    ...allow('PRODUCER', ['Write'], 'literal', '--topic', [schedule]),
    ...allow('PRODUCER', ['Read'], 'literal', '--topic', [binding]),
    '',
    "# Consumer groups. One whose handlers schedule without { tx } also needs the producer's line.",
    ...allow('CONSUMER', ['Read'], 'literal', '--topic', [...ready, binding]),
    ...allow('CONSUMER', ['Read'], 'prefixed', '--group', consumerGroups),
    '',
    '# ripen serve, and the operator: setup, doctor, lag, replay and groups. The janitor needs Delete to trim records.',
    ...allow('SERVE', onTopics, 'literal', '--topic', [schedule, ...ready, binding]),
    ...allow('SERVE', onTopics, 'prefixed', '--topic', [`${namespace}.delay.`]),
    ...allow('SERVE', ['Read', 'Delete'], 'prefixed', '--group', [`${namespace}.`]),
    ...allow('SERVE', ['Write'], 'literal', '--topic', targetNames),
    ...allow('SERVE', ['Write'], 'prefixed', '--topic', targetPrefixes),
  ].join('\n');
}

/**
 * All that one team needs in its namespace, when someone else runs `serve`: to schedule, to consume and to operate.
 * `grants` is its part in Postgres.
 */
export function teamScript(names: Names, grants: string, brokers: readonly string[]): string {
  const { namespace, schedule, binding } = names;
  const consumerGroups = LANES.map((lane) => names.consumerGroup('', lane));
  const look = ['Read', 'DescribeConfigs'];
  return [
    ...preamble(brokers),
    `[ -n "$TEAM" ] || TEAM=User:${namespace}`,
    `: "\${DATABASE_URL:?Set it to a URL under which psql may grant on schema ${namespace}}"`,
    '',
    ...allow('TEAM', ['Write'], 'literal', '--topic', [schedule]),
    ...allow('TEAM', look, 'literal', '--topic', [schedule, ...LANES.map((lane) => names.ready(lane)), binding]),
    ...allow('TEAM', look, 'prefixed', '--topic', [`${namespace}.delay.`]),
    ...allow('TEAM', ['Read', 'Delete'], 'prefixed', '--group', consumerGroups),
    ...allow('TEAM', ['Describe'], 'prefixed', '--group', [`${namespace}.`]),
    '',
    `psql --no-psqlrc --quiet --single-transaction -v ON_ERROR_STOP=1 -f - "$DATABASE_URL" <<'SQL'`,
    grants,
    'SQL',
  ].join('\n');
}
