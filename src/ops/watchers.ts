/** Retires a watcher that is gone for good, so that its reminders wait for it no longer. */
import { RipenError } from '../core/errors.js';
import { quote } from '../core/input/bad-input.js';
import { watcherGroup } from '../processors/watcher/watcher.js';
import type { Runtime } from '../runtime/context.js';
import { countAwaiting, readWatchers, type WatcherState } from '../store/watchers/report.js';
import { retireSources } from '../store/watchers/watched.js';

export interface Retirement {
  watcher: WatcherState;
  /** What is due already, and so fires at once. Its other reminders fire at their own times. */
  firing: { kind: string; count: number; firstId: string }[];
}

export async function retireWatcher(rt: Runtime, name: string, execute: boolean): Promise<Retirement> {
  const { db, kafka, names } = rt;
  const watcher = (await readWatchers(db)).find((each) => each.name === name);
  if (!watcher) throw new RipenError('not-found', `there is no watcher ${quote(name)}. See \`ripen watchers\`.`);
  const group = watcherGroup(names, name);
  if ((await kafka.admin.groupMembers([group])).get(group)) {
    throw new RipenError('invalid-input', `watcher ${quote(name)} is running. Stop its processes first.`);
  }
  const firing = await countAwaiting(db, name);
  if (execute) {
    await kafka.admin.deleteGroups([group]);
    await retireSources(db, name);
  }
  return { watcher, firing };
}
