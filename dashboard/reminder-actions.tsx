/** What a person can do with a reminder, or with all under a tag. */
import { cancel, get, type Listed, post, reschedule, type Story } from './api.js';
import { Action, type Plan } from './asking.js';
import { count, listed, moment, plural, relative } from './format.js';
import { literal, prose, type State } from './parts.js';

const SAMPLE = 5;

const sample = (ids: readonly string[], total: number) => (
  <ul>
    {ids.map((id) => (
      <li key={id}>{literal(id)}</li>
    ))}
    {total > ids.length && <li>and {count(total - ids.length)} more</li>}
  </ul>
);

const acknowledged = async (what: { id: string } | { tag: string }): Promise<State> => {
  await cancel(what);
  return ['ok', 'Kafka has acknowledged the cancel.'];
};

/** Whether a cancel could still stop something. */
export const isStoppable = ({ state, awaitedBy }: Pick<Story, 'state' | 'awaitedBy'>) =>
  state === 'waiting' || state === 'due' || state === 'pending' || awaitedBy !== undefined;

function effectOfCancel({ state, repeat, dueAt, deliveries }: Story): string {
  if (repeat) return 'The series ends, and its retries stop. An occurrence that is due within a second may still fire.';
  if (state === 'cancelled') return 'It is cancelled already.';
  if (state === 'waiting' && dueAt) {
    return `It is due ${relative(dueAt)}. If you cancel at least a second before then, no group gets it.`;
  }
  const had = deliveries.filter(({ outcome }) => outcome === 'delivered').map(({ group }) => group);
  return [
    'Its time has come.',
    had.length > 0 && `It has been delivered to ${listed(had)}.`,
    'A cancel stops every attempt that has not begun. One that is under way goes on, and a group that observes still gets it.',
  ]
    .filter(Boolean)
    .join(' ');
}

export function Cancel({ id }: { id: string }) {
  async function plan(): Promise<Plan> {
    const { story } = await get('v1/story', { id });
    const effect = story ? effectOfCancel(story) : 'Nothing is known of it any more.';
    return { view: <p>{prose(effect)} A cancel cannot be undone.</p>, work: () => acknowledged({ id }) };
  }
  return <Action text="Cancel" verb="Cancel reminder" subject={id} plan={plan} />;
}

export function CancelTag({ tag }: { tag: string }) {
  async function plan(): Promise<Plan> {
    const [waiting, { items }] = await Promise.all([
      get('v1/counts/waiting', { tag }),
      get('v1/reminders', { tag, limit: SAMPLE }),
    ]);
    const ids = items.map(({ id }) => id);
    const view = (
      <>
        <p>This stops every reminder and series with the tag. Waiting: {count(waiting.count, waiting.estimated)}.</p>
        {sample(ids, waiting.count)}
        <p>Of those that have fired, it stops the attempts that have not begun. A cancel cannot be undone.</p>
      </>
    );
    return { view, work: () => acknowledged({ tag }) };
  }
  return <Action text="Cancel all" verb="Cancel all under tag" subject={tag} plan={plan} />;
}

/** As a `datetime-local` field takes it. */
function wallTime(time: string): string {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

const timeIn = (fields: FormData) => ({
  delay: String(fields.get('delay')).trim(),
  dueMs: new Date(String(fields.get('dueAt'))).getTime(),
});

/** Nothing for a series, or for a reminder that is no longer waiting. */
export function Moves({ id, state, dueAt, repeat }: Pick<Listed, 'id' | 'dueAt' | 'repeat'> & Pick<Story, 'state'>) {
  if (state !== 'waiting' || repeat || !dueAt) return null;
  async function move(to: Parameters<typeof reschedule>[1], done: string): Promise<State> {
    if ((await reschedule(id, to)).moved) return ['ok', done];
    return ['warning', 'It was not moved, because it has fired, is about to, or was cancelled.'];
  }
  const now: Plan = {
    view: <p>It falls due at once, and not again at {moment(dueAt)}.</p>,
    work: () => move({ delay: '0s' }, 'It is on its way.'),
  };
  const later: Plan = {
    view: (
      <>
        <p>Its payload and all else about it stay as they are.</p>
        <label class="field">
          Due at <input name="dueAt" type="datetime-local" step="1" required defaultValue={wallTime(dueAt)} />
        </label>
        <label class="field">
          Or this long from now <input name="delay" placeholder="90m, 2h or 3d" autocomplete="off" />
        </label>
      </>
    ),
    async caution(fields) {
      const { delay, dueMs } = timeIn(fields);
      return !delay && dueMs <= Date.now() ? `${moment(dueMs)} has passed, so it would be sent at once.` : undefined;
    },
    work(fields) {
      const { delay, dueMs } = timeIn(fields);
      if (delay) return move({ delay }, `Moved to ${delay} from now.`);
      return move(
        { dueAt: dueMs },
        `Moved to ${moment(dueMs)}${dueMs <= Date.now() ? ', which has passed. It is on its way' : ''}.`,
      );
    },
  };
  return (
    <>
      <Action text="Send now" verb="Send now" subject={id} plan={() => now} />
      <Action text="Move" verb="Move reminder" subject={id} plan={() => later} />
    </>
  );
}

export function RetryNow({ id, group, dueAt }: { id: string; group: string; dueAt: string }) {
  async function work(): Promise<State> {
    const { count } = await post('v1/retry', { id, group, dueAt, execute: true });
    return count > 0 ? ['ok', 'The next attempt is on its way.'] : ['warning', 'No retry was waiting any more.'];
  }
  const view = (
    <p>
      In {literal(group)}, the next attempt of the one due at {moment(dueAt)} begins now. It counts as any other.
    </p>
  );
  return <Action text="Retry now" verb="Retry now" subject={id} plan={() => ({ view, work })} />;
}

export function Erase({ what }: { what: { id: string } | { tag: string } }) {
  async function work(): Promise<State> {
    const { reminders, goneFromKafkaBy, unreadable } = await post('v1/erasures', { ...what, execute: true });
    const kafka = goneFromKafkaBy ? ` Kafka's copies are gone by ${moment(goneFromKafkaBy)}.` : '';
    const left = unreadable.length > 0 ? ` Check the unreadable dead letters ${listed(unreadable.map(String))}.` : '';
    // Not a plain success, so that the date stays on screen until it has been noted.
    return [left ? 'warning' : 'note', `Erased ${plural(reminders, 'reminder')}.${kafka}${left}`];
  }
  async function plan(): Promise<Plan> {
    const { reminders, sample: ids, unreadable } = await post('v1/erasures', what);
    const view = (
      <>
        <p>This cancels {plural(reminders, 'reminder')}, and removes payloads, headers and error texts for good.</p>
        {sample(ids, reminders)}
        {unreadable.length > 0 && (
          <p>It leaves {plural(unreadable.length, 'unreadable dead letter')} with this name, for you to judge.</p>
        )}
        <p>Ids and outcomes stay, so that nothing is delivered twice.</p>
      </>
    );
    return { view, work };
  }
  if ('id' in what) return <Action text="Erase" verb="Erase reminder" subject={what.id} plan={plan} />;
  return <Action text="Erase all" verb="Erase all under tag" subject={what.tag} plan={plan} />;
}
