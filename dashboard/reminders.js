/** A list of reminders, and the story of one. */
import { act } from './actions.js';
import { call } from './api.js';
import { h } from './dom.js';
import { badge, button, literal, searchLink, table, when } from './parts.js';

const TONES = { delivered: 'ok', pending: 'warning', expired: 'warning', dead: 'critical' };
const STOPPABLE = new Set(['waiting', 'due', 'pending']);
const ISO_TIME = /(\d{4}-\d\d-\d\dT[\d:.]{12}Z)/;
const PAYLOAD_LINE = 'Payload: ';
const PAYLOAD_CHARACTERS = 20_000;

const stateBadge = (state) => badge(TONES[state] ?? 'note', state);

/** `what` is `{ id }` or `{ tag }`. */
export function cancelButton(what) {
  const subject = what.id ?? what.tag;
  const question = {
    verb: what.id ? 'Cancel reminder' : 'Cancel all under tag',
    subject,
    consequence: what.id
      ? 'If it is over a second from due, no group gets it. A series ends. This cannot be undone.'
      : 'This stops every reminder and series with the tag, including any not listed here. It cannot be undone.',
  };
  const cancel = async () => {
    await call('DELETE', 'v1/reminders', { query: what });
    return `Kafka has acknowledged the cancel of ${subject}.`;
  };
  const text = what.id ? 'Cancel' : 'Cancel all';
  return button(text, () => act(question, cancel), { 'aria-label': `${text} ${subject}` });
}

export function reminderTable(items) {
  const columns = [
    { title: 'Id', class: 'lead', cell: ({ id }) => searchLink(id) },
    { title: 'Kind', class: 'word', cell: ({ kind }) => literal(kind) },
    { title: 'Due', cell: ({ dueAt, repeat }) => [dueAt ? when(Date.parse(dueAt)) : 'never', repeat && ', repeats'] },
    { title: 'State', cell: ({ state }) => stateBadge(state) },
    { title: 'Tags', class: 'word', cell: ({ tags }) => tags.map((tag, i) => [i > 0 && ', ', searchLink(tag)]) },
    { title: 'Action', class: 'actions', cell: ({ id, state }) => STOPPABLE.has(state) && cancelButton({ id }) },
  ];
  return table(columns, items, ({ id }) => id);
}

function payloadView({ payload, payloadBase64 }) {
  const text = payloadBase64 === undefined ? JSON.stringify(payload, null, 2) : `In base64: ${payloadBase64}`;
  if (text === undefined) return undefined;
  const shown = text.length > PAYLOAD_CHARACTERS ? `${text.slice(0, PAYLOAD_CHARACTERS)}…` : text;
  return h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Payload' }, shown);
}

/** Sets times apart, so that the words between them can be read at a glance. */
function withTimes(line) {
  return line.split(ISO_TIME).map((part, index) => (index % 2 ? h('time', { class: 'mono muted' }, part) : part));
}

export function storyView(story) {
  const { id, kind, state, dueAt } = story;
  // The first line is the heading, and the payload has a box of its own.
  const lines = story.lines.slice(1).filter((line) => !line.startsWith(PAYLOAD_LINE));
  return h(
    'article',
    { class: 'story', key: id },
    h(
      'div',
      { class: 'heading' },
      h('h3', {}, literal(id)),
      stateBadge(state),
      kind && h('span', { class: 'muted' }, 'kind ', literal(kind)),
      dueAt && h('span', { class: 'muted' }, 'due ', when(Date.parse(dueAt))),
      STOPPABLE.has(state) && cancelButton({ id }),
    ),
    h(
      'ol',
      {},
      lines.map((line) => h('li', {}, withTimes(line))),
    ),
    payloadView(story),
  );
}
