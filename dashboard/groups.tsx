/** The consumer groups, their replays, and the services that have an outbox of their own. */
import type { GroupLag, LagReport, ServiceLag } from '../src/ops/lag/report.js';
import type { ReplayStatus } from '../src/ops/replay.js';
import { get, post } from './api.js';
import { Action, type Plan } from './asking.js';
import { errorText } from './dead-letters.js';
import { count, dayAndMinute, relative, span, sum } from './format.js';
import { useLive } from './live.js';
import {
  badge,
  type Column,
  empty,
  Loaded,
  lateness,
  literal,
  Panel,
  type State,
  searchLink,
  table,
  when,
} from './parts.js';

const FINISHED_SHOWN = 3;

export const isPaused = ({ paused, pausedKinds }: GroupLag) => paused || pausedKinds.length > 0;

function Pause({ group }: { group: string }) {
  const plan: Plan = {
    view: (
      <>
        <p>Its reminders wait, and none is lost unless it expires. Attempts that have begun run to their end.</p>
        <label class="field">
          Only this kind <input name="kind" placeholder="Every kind" autocomplete="off" />
        </label>
      </>
    ),
    async work(fields) {
      await post('v1/pause', { group, kind: String(fields.get('kind')) || undefined });
      return ['ok', 'Paused.'];
    },
  };
  return <Action text="Pause" verb="Pause" subject={group} plan={() => plan} />;
}

function Resume({ group, kind }: { group: string; kind?: string }) {
  const plan: Plan = {
    view: <p>All that fell due during the pause goes to the handlers, unless it has expired.</p>,
    async work() {
      await post('v1/resume', { group, kind });
      return ['ok', 'Resumed.'];
    },
  };
  return <Action text="Resume" verb="Resume" subject={kind ? `${kind} in ${group}` : group} plan={() => plan} />;
}

function nameAndTroubles({ name, observes, running, seenMs, failing, pausedKinds, heldKeys = [] }: GroupLag) {
  return (
    <>
      {literal(name)}
      {observes && <p class="detail">Observes, and handles nothing</p>}
      {!running && <p class="detail">Last seen {relative(seenMs)}</p>}
      {failing.map(({ kind, reminders, error }) => (
        <p key={kind} class="detail">
          {literal(kind)}, {count(reminders)} failing: {errorText(error)}
        </p>
      ))}
      {heldKeys.map(({ key, id, reminders }) => (
        <p key={key} class="detail">
          {count(reminders)} of order key {literal(key)} wait behind {searchLink(id)}
        </p>
      ))}
      {pausedKinds.map((kind) => (
        <p key={kind} class="detail">
          {literal(kind)} is paused <Resume group={name} kind={kind} />
        </p>
      ))}
    </>
  );
}

function stateOf({ paused, pausedKinds, running, overdueMs, failing }: GroupLag, maxMs: number): State {
  if (paused) return ['warning', overdueMs < 1000 ? 'paused' : `paused, ${span(overdueMs)} overdue`];
  if (overdueMs > maxMs) return lateness(overdueMs, maxMs);
  if (!running) return ['warning', 'not running'];
  if (failing.length > 0) return ['warning', 'failing'];
  return pausedKinds.length > 0 ? ['warning', 'partly paused'] : lateness(overdueMs, maxMs);
}

export function groupsView({ groups, maxMs }: LagReport) {
  if (groups.length === 0) return empty('No group has joined yet. Start one with `ripen consume --group NAME`.');
  const unread = ({ lanes }: GroupLag) =>
    count(
      sum(lanes, (lane) => lane.waiting),
      lanes.some((lane) => lane.estimated),
    );
  const pending = ({ lanes }: GroupLag) =>
    count(sum(lanes, (lane) => lane.pending)) + (lanes.some((lane) => lane.pendingCapped) ? '+' : '');
  const columns: Column<GroupLag>[] = [
    { title: 'Group', class: 'lead word', cell: nameAndTroubles },
    { title: 'State', cell: (group) => badge(...stateOf(group, maxMs)) },
    { title: 'Unread', class: 'number', cell: unread },
    { title: 'Set aside', class: 'number', cell: ({ setAside }) => count(sum(setAside, (each) => each.reminders)) },
    { title: 'Pending', class: 'number', cell: pending },
    { title: 'Dead', class: 'number', cell: (group) => count(group.deadLetters) },
    {
      title: 'Action',
      class: 'actions',
      cell: ({ name, paused }) => (paused ? <Resume group={name} /> : <Pause group={name} />),
    },
  ];
  return table(columns, groups, (group) => group.name);
}

export function servicesView({ services, maxMs }: LagReport) {
  const stateOf = ({ state, overdueMs }: ServiceLag): State =>
    state === 'relayed'
      ? lateness(overdueMs, maxMs)
      : ['warning', state === 'unreachable' ? 'database unreachable' : 'no relay'];
  const columns: Column<ServiceLag>[] = [
    { title: 'Service', class: 'lead word', cell: ({ name }) => literal(name) },
    { title: 'State', cell: (service) => badge(...stateOf(service)) },
    { title: 'Groups', class: 'word', cell: ({ groups }) => groups.length > 0 && literal(groups.join(', ')) },
    { title: 'Read', cell: ({ readMs }) => when(readMs) },
    {
      title: 'In its outbox',
      class: 'number',
      cell: ({ waiting, estimated }) => count(waiting) + (estimated ? '+' : ''),
    },
  ];
  return table(columns, services, ({ id }) => id);
}

/** Nothing until there has been one. */
export function Replays({ groups }: { groups: readonly GroupLag[] }) {
  const replays = useLive(null, () => get('v1/replays'), { everyMs: 3000 });
  if (!replays.value?.items.length) return null;
  const isFinished = ({ read, records }: ReplayStatus) => read >= records;
  function stateOf(replay: ReplayStatus): State {
    const group = groups.find(({ name }) => name === replay.group);
    if (isFinished(replay)) return ['ok', 'finished'];
    if (group?.paused) return ['warning', 'group paused'];
    return group?.running === false ? ['warning', 'group not running'] : ['note', 'reading'];
  }
  const columns: Column<ReplayStatus>[] = [
    {
      title: 'Replay',
      class: 'lead word',
      cell: ({ replayNo, group, kind, rerun }) => (
        <>
          {replayNo}: {rerun ? 'rerun' : 'fill gaps'} in {literal(group)}
          {kind !== null && <>, kind {literal(kind)}</>}
        </>
      ),
    },
    {
      title: 'Released',
      cell: ({ fromMs, toMs }) => `${fromMs > 0 ? dayAndMinute(fromMs) : 'oldest'} to ${dayAndMinute(toMs)}`,
    },
    { title: 'Began', cell: ({ createdMs }) => when(createdMs) },
    { title: 'State', cell: (replay) => badge(...stateOf(replay)) },
    {
      title: 'Read',
      class: 'number',
      cell: ({ read, records }) => (
        <>
          {count(read)} of {count(records)} <progress value={records > 0 ? read / records : 1} />
        </>
      ),
    },
  ];
  const shown = (items: ReplayStatus[]) => [
    ...items.filter((replay) => !isFinished(replay)),
    ...items.filter(isFinished).slice(-FINISHED_SHOWN).reverse(),
  ];
  return (
    <Panel id="replays" title="Replays">
      <Loaded live={replays}>{({ items }) => table(columns, shown(items), ({ replayNo }) => replayNo)}</Loaded>
    </Panel>
  );
}
