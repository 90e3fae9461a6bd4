/**
 * One process's part in a consumer group. It runs a reader of `ready` for each lane and one for replays, a dispatcher
 * that attempts pending deliveries, and the group's periodic upkeep. `intake/intake.ts` shows a delivery's way.
 */
import { setMaxListeners } from 'node:events';
import { isRipenError } from '../core/errors.js';
import { LANES } from '../core/model.js';
import type { Running, Runtime } from '../runtime/context.js';
import { LaneGate } from '../runtime/lane-gate.js';
import { lineageOf } from '../runtime/lineage.js';
import { keepRunning, together } from '../runtime/loops.js';
import { readersOf } from '../runtime/ready.js';
import type { Head } from '../store/delivery/queue.js';
import type { Service } from '../store/service/service.js';
import type { ConsumerContext } from './context.js';
import { Group, type GroupSettings } from './group/group.js';
import { findHome } from './group/home.js';
import { type From, registerGroup } from './group/registration.js';
import { runUpkeep } from './group/upkeep.js';
import { consumeLane } from './intake/lane.js';
import { type Makers, OwnHandlers } from './intake/makers.js';
import { runReplays } from './intake/replay.js';
import { Deferrals } from './queue/deferred.js';
import { Dispatcher } from './queue/dispatcher.js';
import { Leases } from './queue/leases.js';
import { Queue } from './queue/queue.js';

export { type ConsumeOptions, type Consumer, checkConsumeOptions } from './options.js';

interface Pullers {
  offers: Makers;
  /** Is told of each new pending row. */
  note(head: Head): void;
}

const LOOK_EVERY_MS = 1000;

/** Registers the group, and returns the function that runs it until a signal. With `pullers`, they make the attempts. */
export async function joinGroup(
  rt: Runtime,
  given: Omit<GroupSettings, 'groupNo'>,
  from: From | undefined,
  service?: Service,
  pullers?: Pullers,
) {
  // A wrong registry password must fail now, not stall the first delivery. An outage is waited out when reading.
  await rt.wire.encodeDeliveries([]).catch((error) => {
    if (isRipenError(error, 'access-denied')) throw error;
  });
  const settings = { ...given, home: await findHome(rt, service) };
  const admitted = await lineageOf(rt).admit(readersOf(rt, settings.name));
  const groupNo = await registerGroup(rt, settings, from);
  const group = new Group(rt, { ...settings, groupNo });
  await group.refresh();
  return async (signal: AbortSignal): Promise<void> => {
    await keepRunning({ ...rt, signal }, `run group ${settings.name}`, async () => {
      await admitted({ ...rt, signal });
      await runGroup({ ...rt, signal }, group, service, pullers);
    });
    await group.flushTallies().catch(() => {});
  };
}

async function runGroup(rt: Running, group: Group, service?: Service, pullers?: Pullers): Promise<void> {
  const queue = new Queue({ ...rt, group }, LOOK_EVERY_MS);
  const notePending = (head: Head) => (pullers ?? queue).note(head);
  const common = { ...rt, group, namespace: rt.names.namespace, adapter: service?.adapter, notePending };
  const leases = new Leases(common, queue);
  const makers = pullers?.offers ?? new OwnHandlers(leases);
  const deferrals = new Deferrals(common);
  const gate = new LaneGate(rt.clock);
  const loops: ((context: ConsumerContext) => Promise<void>)[] = [
    ...LANES.map((lane) => (context: ConsumerContext) => consumeLane(context, makers, lane, gate)),
    (context) => runReplays(context, makers, gate),
    (context) => deferrals.run(context.signal),
    (context) => lineageOf(rt).watch(context.signal),
    (context) => runUpkeep(context, deferrals),
  ];
  if (!pullers) loops.push((context) => new Dispatcher(context, queue, leases).run());
  const start = (loop: (typeof loops)[number]) => (signal: AbortSignal) => {
    setMaxListeners(0, signal);
    return loop({ ...common, signal });
  };
  const running = together(rt.signal, loops.map(start));
  await (pullers ? running : leases.keepDuring(running));
}
