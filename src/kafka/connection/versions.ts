/**
 * Ripen sends each request at one fixed version. Every Kafka from 2.8 on accepts them all, but a service that only
 * speaks Kafka's protocol may not, so each is checked against what the broker says it accepts.
 */
import { RipenError } from '../../core/errors.js';
import type { Shortfall } from '../types.js';
import type { Request } from './kafkajs.js';

type Wanted = Pick<Request, 'apiName' | 'apiKey' | 'apiVersion'>;

/** What a broker accepts, by API key. */
export type Versions = Readonly<Record<number, { minVersion: number; maxVersion: number } | undefined>>;

export const UNFENCED = 'a send that timed out can reach the log after a later cancel, and undo it';
export const UNTRIMMED = "the janitor cannot delete old records, so Ripen's topics grow without limit";

/** Without a `cost`, Ripen cannot work without the request. */
const request = (apiName: string, apiKey: number, apiVersion: number, cost?: string) => ({
  apiName,
  apiKey,
  apiVersion,
  cost,
});

export const REQUESTS = [
  request('Produce', 0, 7),
  request('Fetch', 1, 10),
  request('ListOffsets', 2, 2),
  request('Metadata', 3, 5),
  request('Metadata', 3, 7),
  request('Metadata', 3, 10, 'a topic that is deleted and created again can go unnoticed, and its records be skipped'),
  request('OffsetCommit', 8, 5),
  request('OffsetFetch', 9, 3),
  request('FindCoordinator', 10, 1),
  request('JoinGroup', 11, 5),
  request('Heartbeat', 12, 1),
  request('LeaveGroup', 13, 1, "a stopped process's partitions move only after the session timeout"),
  request('SyncGroup', 14, 3),
  request('DescribeGroups', 15, 1),
  request('CreateTopics', 19, 3, '`setup` cannot create topics'),
  request('DeleteTopics', 20, 1, '`drill` cannot remove its topics'),
  request('DeleteRecords', 21, 0, UNTRIMMED),
  request('InitProducerId', 22, 1, UNFENCED),
  request('OffsetForLeaderEpoch', 23, 3, 'a log that has lost its end can go unnoticed, and new records be skipped'),
  request('DescribeConfigs', 32, 1),
  request('CreatePartitions', 37, 1, '`setup` cannot add partitions'),
  request('DeleteGroups', 42, 0, "a consumer group's offsets cannot be removed"),
  request('IncrementalAlterConfigs', 44, 0, "`setup` cannot correct a topic's settings"),
];

export function accepts(versions: Versions, { apiKey, apiVersion }: Wanted): boolean {
  const range = versions[apiKey];
  return range !== undefined && range.minVersion <= apiVersion && apiVersion <= range.maxVersion;
}

export function lackedRequests(versions: Versions): Shortfall[] {
  return REQUESTS.filter((wanted) => !accepts(versions, wanted)).map((wanted) => ({
    what: `Kafka ${lack(versions, wanted)}`,
    cost: wanted.cost,
    fix: 'Upgrade the brokers, or see docs/production.md for services that fit.',
  }));
}

/** Raised in place of sending: a broker answers a version that it lacks by hanging up, which looks like an outage. */
export class UnsupportedRequest extends RipenError {
  constructor(address: string, versions: Versions, wanted: Wanted) {
    super(
      'invalid-settings',
      `Kafka at ${address} ${lack(versions, wanted)}. Run \`ripen doctor\` for what that costs.`,
    );
  }
}

function lack(versions: Versions, { apiName, apiKey, apiVersion }: Wanted): string {
  const range = versions[apiKey];
  if (!range) return `does not offer the request ${apiName}`;
  return `offers ${apiName} in versions ${range.minVersion} to ${range.maxVersion}, and Ripen sends version ${apiVersion}`;
}
