/** The consumer groups, their replays, the watchers, and the services that have an outbox of their own. */
import type { ComponentChildren as Children } from 'preact';
import { useRef } from 'preact/hooks';
import { likeFailures } from '../src/ops/lag/group-findings.js';
import type { GroupLag, LagReport, ServiceLag, WatcherLag } from '../src/ops/lag/report.js';
import type { ReplayStatus } from '../src/ops/replay.js';
import { get, post } from './api.js';
import { Action, type Plan } from './asking.js';
import { errorText } from './dead-letters.js';
import { count, dayAndMinute, plural, relative, span, sum } from './format.js';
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
  type Tone,
  table,
  when,
} from './parts.js';

const FINISHED_SHOWN = 3;
const TROUBLES_SHOWN = 3;
const BADNESS: Record<Tone, number> = { ok: 0, note: 0, warning: 1, critical: 2 };

export const isPaused = ({ paused, pausedKinds }: GroupLag) => paused || pausedKinds.length > 0;

export const rowOf = (group: string) => `group-${group}`;

function Pause({ group }: { group: string }) {
  const kindIn = (fields: FormData) => String(fields.get('kind')) || undefined;
  /** A group that takes every kind can pause any, so a misspelt one would pause nothing. */
  async function isKnown(kind: string): Promise<boolean> {
    const [groups, waiting, lag] = await Promise.all([
      get('v1/groups'),
      get('v1/counts/waiting', { kind }),
      get('v1/lag'),
    ]);
    const named = groups.items.find(({ name }) => name === group)?.kinds.filter(({ handled }) => handled) ?? [];
    const { failing = [], deferred = [] } = lag.groups.find(({ name }) => name === group) ?? {};
    return waiting.count > 0 || [...named, ...failing, ...deferred].some((each) => each.kind === kind);
  }
  const unknown = (kind: string) =>
    `No reminder of kind ${JSON.stringify(kind)} is scheduled, and the group does not name it.`;
  const plan: Plan = {
    view: (
      <>
        <p>Its reminders wait, and none is lost unless it expires. Attempts that have begun run to their end.</p>
        <label class="field">
          Only this kind <input name="kind" placeholder="Every kind" autocomplete="off" />
        </label>
      </>
    ),
    async caution(fields) {
      const kind = kindIn(fields);
      return kind === undefined || (await isKnown(kind)) ? undefined : `${unknown(kind)} Check the spelling.`;
    },
    async work(fields) {
      const kind = kindIn(fields);
      const isIdle = kind !== undefined && !(await isKnown(kind));
      await post('v1/pause', { group, kind });
      return isIdle ? ['warning', `Paused, but that may hold nothing back. ${unknown(kind)}`] : ['ok', 'Paused.'];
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

/** The first few, and how many more there are. */
function few<Item>(items: readonly Item[], line: (item: Item) => Children) {
  const lines = items.slice(0, TROUBLES_SHOWN).map(line);
  if (items.length > lines.length) lines.push(`And ${count(items.length - lines.length)} more`);
  return lines.map((each, index) => (
    <p key={index} class="detail">
      {each}
    </p>
  ));
}

function nameAndTroubles(group: GroupLag, maxMs: number) {
  const {
    name,
    observes,
    running,
    seenMs,
    pausedKinds,
    heldKeys = [],
    catchingUp = [],
    longestAttempt: attempt,
  } = group;
  return (
    <>
      <span id={rowOf(name)} class="place" tabIndex={-1}>
        {literal(name)}
      </span>
      {observes && <p class="detail">Observes, and handles nothing</p>}
      {!running && <p class="detail">Last seen {relative(seenMs)}</p>}
      {attempt && attempt.runningMs > maxMs && (
        <p class="detail">
          {searchLink(attempt.id)} has been running for {span(attempt.runningMs)}
        </p>
      )}
      {few(catchingUp, ({ kind, reminders }) => (
        <>
          Catching up with {count(reminders)} owed of {literal(kind)}
        </>
      ))}
      {few(likeFailures(group), ({ kinds: [kind = '', ...others], reminders, error }) => (
        <>
          {literal(kind)}
          {others.length > 0 && ` and ${plural(others.length, 'other kind')}`}, {count(reminders)} failing:{' '}
          {errorText(error)}
        </>
      ))}
      {few(heldKeys, ({ key, id, reminders }) => (
        <>
          {count(reminders)} of order key {literal(key)} wait behind {searchLink(id)}
        </>
      ))}
      {pausedKinds.map((kind) => (
        <p key={kind} class="detail">
          {literal(kind)} is paused <Resume group={name} kind={kind} />
        </p>
      ))}
    </>
  );
}

function stateOf({ paused, pausedKinds, running, overdueMs, failing, longestAttempt }: GroupLag, maxMs: number): State {
  if (paused) return ['warning', overdueMs < 1000 ? 'paused' : `paused, ${span(overdueMs)} overdue`];
  if (overdueMs > maxMs) return lateness(overdueMs, maxMs);
  if (!running) return ['warning', 'not running'];
  if (longestAttempt && longestAttempt.runningMs > maxMs) return ['warning', 'slow attempt'];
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
    { title: 'Group', class: 'lead word', cell: (group) => nameAndTroubles(group, maxMs) },
    { title: 'State', cell: (group) => badge(...stateOf(group, maxMs)) },
    { title: 'Unread', class: 'number', cell: unread },
    { title: 'Deferred', class: 'number', cell: ({ deferred }) => count(sum(deferred, (each) => each.reminders)) },
    { title: 'Pending', class: 'number', cell: pending },
    { title: 'Dead', class: 'number', cell: (group) => count(group.deadLetters) },
    {
      title: 'Action',
      class: 'actions',
      cell: ({ name, paused }) => (paused ? <Resume group={name} /> : <Pause group={name} />),
    },
  ];
  // Groups that are well keep their order, so that their rows do not jump.
  const rank = (group: GroupLag) => BADNESS[stateOf(group, maxMs)[0]];
  const late = ({ overdueMs }: GroupLag) => (overdueMs > maxMs ? overdueMs : 0);
  const worstFirst = groups.toSorted((a, b) => rank(b) - rank(a) || late(b) - late(a));
  return table(columns, worstFirst, (group) => group.name);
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

export function watchersView({ watchers, maxMs }: LagReport) {
  function stateOf({ running, overdueMs, behindMs }: WatcherLag): State {
    if (overdueMs > maxMs) return lateness(overdueMs, maxMs);
    if (!running) return ['warning', 'not running'];
    return behindMs > maxMs ? ['warning', `${span(behindMs)} behind`] : lateness(overdueMs, maxMs);
  }
  const columns: Column<WatcherLag>[] = [
    { title: 'Watcher', class: 'lead word', cell: ({ name }) => literal(name) },
    { title: 'State', cell: (watcher) => badge(...stateOf(watcher)) },
    { title: 'Topics', class: 'word', cell: ({ topics }) => literal(topics.join(', ')) },
    { title: 'Due and waiting', class: 'number', cell: ({ waiting }) => count(waiting) },
  ];
  return table(columns, watchers, ({ name }) => name);
}

/** Nothing until there has been one. */
export function Replays({ groups }: { groups: readonly GroupLag[] }) {
  const replays = useLive(null, () => get('v1/replays'), { everyMs: 3000 });
  // One that ends while the page is open stays in sight, however many began after it.
  const { current: watched } = useRef(new Set<number>());
  if (!replays.value?.items.length) return null;
  const isFinished = ({ read, records, waiting }: ReplayStatus) => read >= records && waiting === 0;
  for (const replay of replays.value.items) if (!isFinished(replay)) watched.add(replay.replayNo);
  function stateOf(replay: ReplayStatus): State {
    const group = groups.find(({ name }) => name === replay.group);
    if (isFinished(replay)) return ['ok', 'finished'];
    if (group?.paused) return ['warning', 'group paused'];
    if (group?.running === false) return ['warning', 'group not running'];
    if (replay.read < replay.records) return ['note', 'reading'];
    const isKindPaused = group?.pausedKinds.some((kind) => kind === (replay.kind ?? kind));
    return [isKindPaused ? 'warning' : 'note', `${count(replay.waiting)} to run${isKindPaused ? ', kind paused' : ''}`];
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
  const list = (items: ReplayStatus[]) => table(columns, items, ({ replayNo }) => replayNo);
  function view({ items }: { items: ReplayStatus[] }) {
    const finished = items.filter(isFinished).reverse();
    const earlier = finished.slice(FINISHED_SHOWN).filter(({ replayNo }) => !watched.has(replayNo));
    return (
      <>
        {list([...items.filter((each) => !isFinished(each)), ...finished.filter((each) => !earlier.includes(each))])}
        {earlier.length > 0 && (
          <details>
            <summary>{plural(earlier.length, 'earlier replay')}</summary>
            {list(earlier)}
          </details>
        )}
      </>
    );
  }
  return (
    <Panel id="replays" title="Replays">
      <Loaded live={replays}>{view}</Loaded>
    </Panel>
  );
}
