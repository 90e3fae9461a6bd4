/** Finds reminders by id, tag, kind and state. */
import type { ComponentChildren as Children } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { ReminderState } from '../src/core/history/story.js';
import { addressWith, useAddress } from './address.js';
import { Failure, get, type Listed } from './api.js';
import { Filter, Pager } from './browsing.js';
import { count } from './format.js';
import { useLive } from './live.js';
import {
  badge,
  type Column,
  empty,
  Loaded,
  literal,
  options,
  Panel,
  searchLink,
  searchLinks,
  table,
  when,
} from './parts.js';
import { Cancel, CancelTag, Erase, isStoppable, Moves } from './reminder-actions.js';
import { StoryView, stateOf, TONES } from './story.js';

const NEXT_DUE = 5;
const PAGE = 20;
const CALLS_FOR_A_PAGE = 5;
const STATES = [...(Object.keys(TONES) as ReminderState[]), 'any'] as const;

const COLUMNS: Column<Listed>[] = [
  { title: 'Id', class: 'lead', cell: ({ id }) => searchLink(id) },
  { title: 'Kind', class: 'word', cell: ({ kind }) => searchLink(kind, 'kind') },
  { title: 'Due', cell: ({ dueAt, repeat }) => [dueAt ? when(dueAt) : 'never', repeat && ', repeats'] },
  // A list does not know of the groups that have yet to read a reminder, so it claims no more than this.
  { title: 'State', cell: ({ state }) => (state === 'delivered' ? badge('note', state) : badge(...stateOf(state))) },
  { title: 'Tags', class: 'word', cell: ({ tags }) => (tags.length > 0 ? searchLinks(tags) : null) },
  {
    title: 'Action',
    class: 'actions',
    cell: (item) => (
      <>
        <Moves {...item} />
        {isStoppable(item) && <Cancel id={item.id} />}
      </>
    ),
  },
];

/** The server bounds the work of a call, so a rare kind takes several to fill a page. */
async function loadPage(query: Parameters<typeof get<'v1/reminders'>>[1] & { limit: number }) {
  const items: Listed[] = [];
  let next = query.after ?? null;
  for (
    let calls = 0;
    calls === 0 || (next !== null && items.length < query.limit && calls < CALLS_FOR_A_PAGE);
    calls++
  ) {
    const page = await get('v1/reminders', { ...query, after: next ?? undefined, limit: query.limit - items.length });
    items.push(...page.items);
    next = page.next;
  }
  return { items, next };
}

/** An id may be longer than any tag. */
function noSuchTag(error: unknown) {
  if (error instanceof Failure && error.field === 'tag') return { items: [], next: null };
  throw error;
}

export function Search({ caveat, isPageReady }: { caveat: Children; isPageReady: boolean }) {
  const address = useAddress();
  const [q = '', kind = ''] = ['q', 'kind'].map((name) => address.get(name) ?? undefined);
  const state = STATES.find((each) => each === address.get('state'));
  const isSearch = Boolean(q || kind || state);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    function focus(event: KeyboardEvent) {
      if (event.key !== '/' || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      input.current?.focus();
      input.current?.select();
    }
    addEventListener('keydown', focus);
    return () => removeEventListener('keydown', focus);
  }, []);

  const tools = (
    <Filter label="Search" values={{ q, kind, state: state ?? '' }} pages="after">
      <input
        ref={input}
        name="q"
        type="search"
        aria-label="Id or tag"
        aria-keyshortcuts="/"
        placeholder="Id or tag ( / )"
      />
      <input name="kind" type="search" aria-label="Kind" placeholder="Kind" />
      <select name="state" aria-label="State">
        {options('State', STATES)}
      </select>
    </Filter>
  );
  // The key drops the last search's results at once, and their buttons with them.
  return (
    <Panel id="reminders" title="Reminders" tools={tools}>
      {caveat}
      <Results
        key={JSON.stringify([q, kind, state])}
        {...{ q, kind, state, isSearch, isPageReady }}
        cursors={address.getAll('after')}
      />
    </Panel>
  );
}

interface Searched {
  q: string;
  kind: string;
  state: (typeof STATES)[number] | undefined;
  cursors: string[];
  isSearch: boolean;
  /** Whether the panels above have their figures, and so their heights. */
  isPageReady: boolean;
}

function Results({ q, kind, state, cursors, isSearch, isPageReady }: Searched) {
  const filter = { tag: q || undefined, kind: kind || undefined };
  const query = {
    ...filter,
    state: state ?? (q ? 'any' : 'waiting'),
    after: cursors.at(-1),
    limit: isSearch ? PAGE : NEXT_DUE,
  } as const;
  const found = useLive(
    query,
    async () => {
      const [page, told] = await Promise.all([loadPage(query).catch(noSuchTag), q ? get('v1/story', { id: q }) : null]);
      // An id may end in a space, so that is tried first. Far more often the space came along with a paste.
      if (q !== q.trim() && q.trim() && !told?.story && page.items.length === 0)
        location.replace(addressWith({ q: q.trim() }));
      return { ...page, story: told?.story };
    },
    { everyMs: 3000 },
  );
  const { items = [], next = null, story } = found.value ?? {};
  const hasList = items.length > 0 || next !== null || cursors.length > 0;
  const waiting = useLive(hasList && filter, async (asked) => asked && get('v1/counts/waiting', asked), {
    everyMs: isSearch ? 30_000 : 10_000,
  }).value;

  const isLoaded = found.value !== undefined;
  useEffect(() => {
    const panel = document.getElementById('reminders');
    // Following a link moves on to its result. Someone who is typing is left alone.
    if (!isSearch || !isLoaded || document.activeElement?.closest('form, .pager')) return;
    panel?.focus({ preventScroll: true });
    panel?.scrollIntoView({ block: 'start' });
  }, [isSearch, isLoaded, isPageReady]);

  function nothing() {
    if (!isSearch) return empty('Nothing is waiting. Try `ripen schedule --id hello --delay 1m`.');
    if (kind || state) return empty(`Nothing ${query.state === 'any' ? '' : `that is ${query.state} `}matches.`);
    return (
      <p class="empty">
        No reminder that is listed has the id or tag {literal(q)}. Dead letters and cancelled series may still have the
        tag. <Erase what={{ tag: q }} />
      </p>
    );
  }
  return (
    <>
      <Loaded live={found}>
        {() => (
          <>
            {story && <StoryView story={story} />}
            {hasList && q && (
              <div class="heading">
                <h3>Tagged {literal(q)}</h3>
                {!kind && !state && (
                  <span class="buttons">
                    <CancelTag tag={q} />
                    <Erase what={{ tag: q }} />
                  </span>
                )}
              </div>
            )}
            {items.length > 0 && table(COLUMNS, items, ({ id }) => id)}
            {items.length === 0 && hasList && empty(next === null ? 'No more.' : 'None so far. Next looks further.')}
            {!story && !hasList && nothing()}
          </>
        )}
      </Loaded>
      {hasList && (
        <Pager
          name="after"
          cursors={cursors}
          next={found.outdated ? null : next}
          total={waiting && `${count(waiting.count, waiting.estimated)} waiting in all`}
        />
      )}
    </>
  );
}
