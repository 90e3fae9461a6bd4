/** Search by id or tag. The text is in the address, so a search can be linked to and Back works. */
import { get } from './api.js';
import { byId, h, render } from './dom.js';
import { keepFresh } from './live.js';
import { Pager } from './pager.js';
import { empty, failure, footnote, literal } from './parts.js';
import { cancelButton, reminderTable, storyView } from './reminders.js';

const NEXT_DUE = 5;
const TAGGED = 20;
const pager = new Pager();

const searched = () => new URLSearchParams(location.hash.slice(1)).get('q') ?? '';

async function load() {
  const text = searched();
  if (text === '') return { text, page: await get('v1/reminders', { limit: NEXT_DUE, ...pager.query }) };
  const [found, page] = await Promise.all([
    get('v1/story', { id: text }),
    get('v1/reminders', { tag: text, state: 'any', limit: TAGGED, ...pager.query }),
  ]);
  return { text, page, ...found };
}

function resultsView({ text, page: { items, next }, story, warning }, refresh) {
  const isPaged = next !== null || !pager.isFirst;
  const list = [
    items.length > 0 ? reminderTable(items) : empty(next === null ? 'No more.' : 'None so far. Next looks further.'),
    pager.view(next, refresh),
  ];
  const hasList = items.length > 0 || isPaged;
  if (text === '') return hasList ? list : empty('Nothing is waiting. Try `ripen schedule --id hello --delay 1m`.');
  const heading = h('div', { class: 'heading' }, h('h3', {}, 'Tagged ', literal(text)), cancelButton({ tag: text }));
  if (story || hasList) return [story && storyView(story), hasList && [heading, list]];
  return [
    h('p', { class: 'empty' }, 'No reminder has the id or tag ', literal(text), '.'),
    warning && footnote(warning),
  ];
}

export function startSearch() {
  const input = byId('query');
  const results = byId('results');
  input.value = searched();
  const refresh = keepFresh({
    everyMs: 3000,
    load,
    show: (answer) => render(results, resultsView(answer, refresh)),
    fail: (error) => render(results, failure(error)),
  });

  byId('search').addEventListener('submit', (event) => {
    event.preventDefault();
    if (input.value === searched()) refresh();
    else location.hash = new URLSearchParams({ q: input.value });
  });
  window.addEventListener('hashchange', async () => {
    // Following a link moves on to its result. Someone who is typing is left alone.
    if (document.activeElement !== input) results.focus();
    input.value = searched();
    pager.reset();
    await refresh();
    results.scrollIntoView({ block: 'nearest' });
  });
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}
