import { RipenError } from '../core/errors.js';
import { readBookmark } from '../core/flow/bookmark.js';
import type { Runtime } from './context.js';

/** Notes where `schedule` ends now, and returns the test of whether the catalog has read that far. */
export async function catalogGoal({ kafka: { admin }, names }: Runtime): Promise<() => Promise<boolean>> {
  const topic = names.schedule;
  const [state] = await admin.describeTopics([topic]);
  if (!state) throw new RipenError('not-set-up', `topic "${topic}" does not exist. Run \`ripen setup\`.`);
  const partitions = state.partitions.map(({ partition }) => ({ topic, partition }));
  const [ends, starts] = await Promise.all([admin.offsets(partitions, 'end'), admin.offsets(partitions, 'start')]);
  return async () => {
    const committed = (await admin.committed(names.catalogGroup)).filter((each) => each.topic === topic);
    const readTo = new Map(committed.map((each) => [each.partition, readBookmark(each).appliedTo]));
    return ends.every(
      ({ partition, offset }, index) => offset <= (readTo.get(partition) ?? starts[index]?.offset ?? 0),
    );
  };
}
