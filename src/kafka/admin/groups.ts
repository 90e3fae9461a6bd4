/** Requests about a group's members. Each is tried once. */
import type { Cluster } from '../connection/cluster.js';
import { Code, check } from '../connection/failures.js';
import * as requests from '../connection/requests.js';
import { readAssignor } from '../consume/assignment.js';

/** A group that does not exist has no members. */
export async function describeGroup(cluster: Cluster, groupId: string): Promise<requests.GroupDescription> {
  const coordinator = await cluster.findCoordinator(groupId);
  const { groups } = await cluster.brokers.ask(coordinator, requests.describeGroups({ groupIds: [groupId] }));
  for (const group of groups) check(group, `describe group "${groupId}"`, Code.groupNotFound);
  return groups[0] ?? { protocol: '', members: [] };
}

/** Unless their assignor begins with `assignor`. Kafka lets any member say that another has left. Returns the hosts of those removed. */
export async function removeMembers(cluster: Cluster, groupId: string, assignor: string): Promise<string[]> {
  const { protocol, members } = await describeGroup(cluster, groupId);
  if (readAssignor(protocol).base === assignor) return [];
  const coordinator = await cluster.findCoordinator(groupId);
  for (const { memberId } of members) {
    const answer = await cluster.brokers.ask(coordinator, requests.leaveGroup({ groupId, memberId }));
    check(answer, `remove a member from group "${groupId}"`, Code.unknownMember);
  }
  return [...new Set(members.map(({ clientHost }) => clientHost.replace(/^\//, '')))];
}
