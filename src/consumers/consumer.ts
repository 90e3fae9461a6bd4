/** One process's part in a consumer group: a ledger consumer per lane, the dispatcher, and upkeep. */
import { checkFields } from '../core/complaints.js';
import { parseDuration } from '../core/duration.js';
import { invalidInput } from '../core/errors.js';
import type { Duration } from '../core/inputs.js';
import { LaneGate } from '../core/lane-gate.js';
import { LANES } from '../core/model.js';
import { TARGETS_GROUP } from '../core/names.js';
import { repeat, together } from '../core/persist.js';
import type { Running, Runtime } from '../runtime.js';
import type { ConsumerContext } from './context.js';
import { Dispatcher } from './dispatcher.js';
import { Group, type GroupSettings } from './group.js';
import type { Handlers } from './handlers.js';
import { consumeLane } from './lane.js';
import { type From, parseFrom, registerGroup } from './registration.js';
import { Routes } from './routes.js';
import { runUpkeep } from './upkeep.js';

export interface ConsumeOptions<Kinds = Record<string, unknown>> {
  /** Every group gets every reminder. Processes that share a name share the work. */
  group: string;
  handlers: Handlers<Kinds>;
  /** Where a new group starts. Default: the oldest record kept. */
  from?: From | undefined;
  /** How long after a worker dies its attempts are taken over. Default 30s. */
  lease?: Duration | undefined;
  /** How many reminders of one lane may wait in Postgres before the lane pauses. Default 10,000. */
  maxPending?: number | undefined;
}

export interface Consumer {
  /** Finishes the work in hand, commits, and leaves the group. */
  stop(): Promise<void>;
}

const OPTIONS = new Set(['group', 'handlers', 'from', 'lease', 'maxPending']);
const GROUP_NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;

export function checkConsumeOptions(options: ConsumeOptions): Omit<GroupSettings, 'groupNo'> {
  if (typeof options !== 'object' || options === null)
    throw invalidInput('options', 'consume needs { group, handlers }.');
  checkFields(options, OPTIONS);
  const { group: name, lease = '30s', maxPending = 10_000 } = options;
  if (typeof name !== 'string' || !GROUP_NAME.test(name)) {
    throw invalidInput('group', 'group must be 1 to 100 letters, digits, dots, dashes or underscores, as in orders.');
  }
  if (name === TARGETS_GROUP) throw invalidInput('group', `group "${name}" is Ripen's own. Choose another name.`);
  const leaseMs = parseDuration(lease, 'lease');
  if (leaseMs < 500) throw invalidInput('lease', 'lease must be at least 500ms.');
  if (!Number.isInteger(maxPending) || maxPending < 1)
    throw invalidInput('maxPending', 'maxPending must be a whole number from 1.');
  parseFrom(options.from);
  return { name, routes: new Routes(options.handlers), leaseMs, maxPending, takesTargets: false };
}

/** Registers the group, and returns the function that runs it until a signal. */
export async function joinGroup(rt: Runtime, settings: Omit<GroupSettings, 'groupNo'>, from: From | undefined) {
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
    (signal) => runUpkeep(contextFor(signal)),
  ]);
}
