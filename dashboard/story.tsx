/** The story of one id: what was scheduled, and a line for what each group did with it. */
import type { ComponentChildren as Children } from 'preact';
import { awaitingWords } from '../src/core/history/awaiting.js';
import type { ReminderState } from '../src/core/history/story.js';
import type { Story } from './api.js';
import { errorText, LetterActions, letterDetails } from './dead-letters.js';
import { plural, sentence, span } from './format.js';
import {
  at,
  badge,
  facts,
  literal,
  payloadView,
  prose,
  type State,
  searchLink,
  searchLinks,
  type Tone,
  when,
} from './parts.js';
import { Cancel, Erase, isStoppable, Moves, RetryNow } from './reminder-actions.js';

export const TONES: Record<ReminderState, Tone> = {
  waiting: 'note',
  due: 'note',
  pending: 'warning',
  delivered: 'ok',
  skipped: 'note',
  expired: 'warning',
  dead: 'critical',
  cancelled: 'note',
  undecided: 'note',
  ended: 'note',
};
/** The sentences of `ripen show` that say more than any one field does, and so are shown as they are. */
const TOLD =
  /^(Repeats |A cancel |Its consumer's attempt |It is due, |It (is|was) owed|Group \S+ was told to start |To give up all | {2}ripen |Its `missed` rule |The catalog is |Kafka did not say |Kafka has lost )/;

export const stateOf = (state: ReminderState | 'lost'): State => [state === 'lost' ? 'critical' : TONES[state], state];

export function StoryView({ story }: { story: Story }) {
  const { id, state, deliveries, awaitedBy = [], discarded = [], history } = story;
  const isPartly = state === 'delivered' && awaitedBy.length > 0;
  return (
    <article class="story">
      <div class="heading">
        <h3>{literal(id)}</h3>
        {isPartly ? badge('warning', 'not in every group') : badge(...stateOf(state))}
        <span class="buttons">
          <Moves {...story} repeat={story.repeat ?? undefined} />
          {isStoppable(story) && <Cancel id={id} />}
          <Erase what={{ id }} />
        </span>
      </div>
      {factsOf(story)}
      {story.lines
        .filter((line) => TOLD.test(line))
        .map((line) => (
          <p key={line}>{line.startsWith(' ') ? <code>{line.trim()}</code> : prose(line)}</p>
        ))}
      <ul class="lines">
        {deliveries.map((delivery) => deliveryLine(delivery, id, story.repeat !== null))}
        {awaitedBy.map((awaiting) => {
          const [where, ...reasons] = awaitingWords(awaiting);
          return line(
            awaiting.group,
            awaiting.group,
            ['warning', 'not yet'],
            `${[sentence(where), ...reasons].join('. ')}.`,
          );
        })}
        {discarded.map(({ deadNo, group, reason, error, discardedAt }) =>
          line(
            deadNo,
            group,
            ['note', 'discarded'],
            <>
              {at(discardedAt)}, {reason}: {errorText(error)}
            </>,
          ),
        )}
        {story.deadLetters.map(({ deadNo, group, reason, error }) =>
          line(
            deadNo,
            group,
            ['critical', 'dead letter'],
            <>
              {sentence(reason)}: {errorText(error)}
              {letterDetails({ deadNo, error })}
            </>,
            <LetterActions deadNo={deadNo} name={id} />,
          ),
        )}
      </ul>
      {payloadView(story)}
      {(history.length > 1 || story.earlierDeliveries.length > 0) && (
        <details>
          <summary>{story.historyTruncated ? 'The latest commands' : 'Commands'} and earlier deliveries</summary>
          <ul class="lines">
            {history.map((command, index) =>
              line(
                index,
                null,
                ['note', command.verb],
                <>
                  {at(command.at)}
                  {command.dueAt && <>, due {at(command.dueAt)}</>}
                </>,
              ),
            )}
            {story.earlierDeliveries.map((delivery) => deliveryLine(delivery, id, true))}
          </ul>
        </details>
      )}
    </article>
  );
}

function factsOf(story: Story) {
  const { kind, dueAt, scheduledAt, expiresAfterMs, target, lane, tags, orderKey, movedAt, movedFrom, erasedAt } =
    story;
  const known: Record<string, Children> = {
    Kind: kind && searchLink(kind, 'kind'),
    [story.repeat ? 'Next due' : 'Due']: dueAt && (
      <>
        {at(dueAt)} ({when(dueAt)})
      </>
    ),
    Then: story.nextDueAts?.slice(1).map((time) => <p key={time}>{at(time)}</p>),
    Scheduled: scheduledAt && at(scheduledAt),
    Moved: movedAt && (
      <>
        {at(movedAt)}
        {movedFrom && <>, from {at(movedFrom)}</>}
      </>
    ),
    Erased: erasedAt && at(erasedAt),
    Expires: expiresAfterMs !== null && `${span(expiresAfterMs)} after it is due`,
    'Order key': orderKey && literal(orderKey),
    Topic: target && literal(target),
    Lane: lane === 'bulk' && lane,
    Tags: tags.length > 0 && searchLinks(tags),
  };
  return facts(known);
}

function line(key: string | number, group: string | null, state: State, text: Children, actions?: Children) {
  return (
    <li key={key}>
      {group && literal(group)} {badge(...state)} <span>{text}</span> <span class="buttons">{actions}</span>
    </li>
  );
}

/** `isOneOfSeveral` adds its due time, which tells it from the id's other deliveries. */
function deliveryLine(delivery: Story['deliveries'][number], id: string, isOneOfSeveral: boolean) {
  const { group, dueAt, outcome, attempts, recordedAt, running, nextRetryAt, lastError, snoozedUntil, waitsBehind } =
    delivery;
  const tries = plural(attempts, 'attempt');
  let what = (
    <>
      {at(recordedAt)}, after {tries}
    </>
  );
  if (running) what = <>Attempt {attempts} is under way</>;
  else if (waitsBehind) what = <>Waits behind {searchLink(waitsBehind)}, which has the same order key</>;
  else if (snoozedUntil) what = <>Snoozed until {at(snoozedUntil)}</>;
  else if (outcome === 'pending')
    what = (
      <>
        {tries} so far{nextRetryAt && <>, and the next {when(nextRetryAt)}</>}
      </>
    );
  // A dead letter has a line of its own, with the error.
  const text = (
    <>
      {isOneOfSeveral && <>Due {at(dueAt)}. </>}
      {what}.{lastError !== null && outcome !== 'dead' && <> Last error: {errorText(lastError)}</>}
    </>
  );
  const canHasten = nextRetryAt !== null && attempts > 0 && !waitsBehind;
  return line(
    `${group} ${dueAt}`,
    group,
    stateOf(outcome),
    text,
    canHasten && <RetryNow id={id} group={group} dueAt={dueAt} />,
  );
}
