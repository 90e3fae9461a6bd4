/** One process's part in a consumer group: a ledger consumer per lane, the dispatcher, and upkeep. */
import { isRipenError } from '../core/errors.js';
import { LaneGate } from '../core/lane-gate.js';
import { LANES } from '../core/model.js';
import { repeat, together } from '../core/persist.js';
import type { Running, Runtime } from '../runtime.js';
import type { ConsumerContext } from './context.js';
import { Dispatcher } from './dispatcher.js';
import { Group, type GroupSettings } from './group.js';
import { consumeLane } from './lane.js';
import { type From, registerGroup } from './registration.js';
import { runReplays } from './replay.js';
import { runUpkeep } from './upkeep.js';

export { type ConsumeOptions, type Consumer, checkConsumeOptions } from './options.js';

/** Registers the group, and returns the function that runs it until a signal. */
export async function joinGroup(rt: Runtime, settings: Omit<GroupSettings, 'groupNo'>, from: From | undefined) {
  // A wrong registry password must fail now, not stall the first delivery. An outage is waited out when reading.
  await rt.wire.encodeDeliveries([]).catch((error) => {
    if (isRipenError(error, 'access-denied')) throw error;
  });
  const groupNo = await registerGroup(rt, settings.name, settings.routes, from);
  const group = new Group(rt, { ...settings, groupNo });
  await group.refresh();
  return async (signal: AbortSignal): Promise<void> => {
    await repeat({ ...rt, signal }, `run group ${settings.name}`, () => runGroup({ ...rt, signal }, group));
    await group.flushTallies().catch(() => {});
  };
}

function runGroup(rt: Running, group: Group): Promise<void> {
  const gate = new LaneGate(rt.clock);
  let dispatcher: Dispatcher | undefined;
  const contextFor = (signal: AbortSignal): ConsumerContext => ({
    ...rt,
    signal,
    group,
    namespace: rt.names.namespace,
    notePending: (head) => dispatcher?.note(head),
  });
  return together(rt.signal, [
    (signal) => {
      dispatcher = new Dispatcher(contextFor(signal));
      return dispatcher.run();
    },
    ...LANES.map((lane) => (signal: AbortSignal) => consumeLane(contextFor(signal), lane, gate)),
    (signal) => runReplays(contextFor(signal), gate),
    (signal) => runUpkeep(contextFor(signal)),
  ]);
}
