/** Assembles the admin client: topics, offsets, groups and facts about the cluster. */

import { RipenError } from '../../core/errors.js';
import type { Cluster } from '../connection/cluster.js';
import { Code, check } from '../connection/failures.js';
import * as requests from '../connection/requests.js';
import { readAssignor } from '../consume/assignment.js';
import type { Admin } from '../types.js';
import { describeGroup } from './groups.js';
import { Leaders } from './leaders.js';
import { offsetsAt, ownAmong, readCommits } from './offsets.js';
import { provenOffsets } from './proven-offsets.js';
import { findShortfalls } from './shortfalls.js';
import { topicAdmin } from './topics.js';

const REPLICATION_TIMEOUT_MS = 5000;
const NON_EMPTY_GROUP = 68;

/** Newest first: a release, and a version of a request that first appeared in it. */
const RELEASES = [
  { release: '4.2', apiKey: 2, version: 11 }, // ListOffsets
  { release: '4.1', apiKey: 1, version: 18 }, // Fetch
  { release: '4.0', apiKey: 3, version: 13 }, // Metadata
  { release: '3.9', apiKey: 1, version: 17 },
  { release: '3.8', apiKey: 0, version: 11 }, // Produce
  { release: '3.7', apiKey: 1, version: 16 },
  { release: '3.5', apiKey: 1, version: 15 },
  { release: '3.1', apiKey: 1, version: 13 },
  { release: '3.0', apiKey: 2, version: 7 },
  { release: '2.7', apiKey: 1, version: 12 },
  { release: '2.3', apiKey: 1, version: 11 },
];

export function createAdmin(cluster: Cluster): Admin {
  const { brokers } = cluster;
  const leaders = new Leaders(cluster);

  const commits = (groupId: string) => brokers.keepTrying(() => readCommits(cluster, groupId));

  async function countMembers(groupId: string): Promise<[string, number]> {
    return [groupId, (await describeGroup(cluster, groupId)).members.length];
  }

  async function deleteGroup(groupId: string): Promise<void> {
    const coordinator = await cluster.findCoordinator(groupId);
    for (const result of (await brokers.askSlow(coordinator, requests.deleteGroups([groupId]))).results) {
      if (result.errorCode === NON_EMPTY_GROUP) {
        throw new RipenError('invalid-input', `Group "${groupId}" still has members. Stop its processes first.`);
      }
      check(result, `delete group "${groupId}"`, Code.groupNotFound);
    }
  }

  async function oldestRelease(): Promise<string> {
    const addresses = await cluster.liveBrokers();
    const answers = await Promise.all(addresses.map((address) => brokers.ask(address, requests.apiVersions({}))));
    const proven = RELEASES.find(({ apiKey, version }) =>
      answers.every(({ apiVersions }) => apiVersions.some((api) => api.apiKey === apiKey && api.maxVersion >= version)),
    );
    return proven?.release ?? '1.0';
  }

  return {
    ...topicAdmin(cluster),
    ...provenOffsets(cluster, leaders),
    brokerCount: () => brokers.keepTrying(async () => (await cluster.liveBrokers()).length),
    version: () => brokers.keepTrying(oldestRelease),
    shortfalls: (topic) => brokers.keepTrying(() => findShortfalls(cluster, topic)),
    offsets: (partitions, at) =>
      brokers.keepTrying(async () => offsetsAt(cluster, (await leaders.find(partitions)).led, at)),
    commits,
    committed: async (groupId) =>
      ownAmong(cluster, await commits(groupId)).map(({ schemaVersion, leaderEpoch, ...committed }) => committed),

    async deleteRecords(below) {
      // To Kafka, an offset of -1 means "everything".
      const wanted = below.filter(({ offset }) => offset > 0);
      await brokers.keepTrying(() =>
        cluster.perLeader(wanted, async (leader, own) => {
          const call = requests.deleteRecords({ topics: requests.byTopic(own), timeout: REPLICATION_TIMEOUT_MS });
          const { topics } = await brokers.askSlow(leader, call);
          for (const each of requests.flatten(topics)) check(each, `delete records of topic "${each.topic}"`);
        }),
      );
    },

    async groupServer(groupId, database) {
      const { protocol, members } = await brokers.keepTrying(() => describeGroup(cluster, groupId));
      const { base, server } = readAssignor(protocol);
      return members.length > 0 && base.endsWith(`/${database}`) ? server : undefined;
    },

    async groupMembers(groupIds) {
      return new Map(await Promise.all(groupIds.map((groupId) => brokers.keepTrying(() => countMembers(groupId)))));
    },

    async deleteGroups(groupIds) {
      await Promise.all(groupIds.map((groupId) => brokers.keepTrying(() => deleteGroup(groupId))));
    },
  };
}
