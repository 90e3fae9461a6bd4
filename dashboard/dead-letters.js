import { act } from './actions.js';
import { call, get } from './api.js';
import { byId, h, render } from './dom.js';
import { plural, sentence } from './format.js';
import { keepFresh } from './live.js';
import { Pager } from './pager.js';
import { badge, button, empty, failure, literal, searchLink, table, when } from './parts.js';

const PAGE = 10;
const ERROR_CHARACTERS = 400;

function redriveButton(text, label, subject, deadNos) {
  const consequence =
    'Each goes back to the group that failed it, for new attempts. A cancel or an expiry still stops it.';
  const redrive = async () => {
    const { count } = await call('POST', 'v1/dead-letters/redrive', { body: { deadNos, execute: true } });
    return count > 0 ? `Redrove ${plural(count, 'dead letter')}.` : 'Nothing was left to redrive.';
  };
  return button(text, () => act({ verb: 'Redrive', subject, consequence }, redrive), { 'aria-label': label });
}

function cause({ reason, error, whyNotRedrivable }) {
  const short = error.length > ERROR_CHARACTERS ? `${error.slice(0, ERROR_CHARACTERS)}…` : error;
  const whyNot = whyNotRedrivable && h('p', { class: 'detail' }, sentence(whyNotRedrivable));
  return [badge('warning', reason), ' ', h('bdi', {}, short), whyNot];
}

function action({ deadNo, id, whyNotRedrivable }) {
  const name = id ?? `dead letter ${deadNo}`;
  return !whyNotRedrivable && redriveButton('Redrive', `Redrive ${name}`, name, [deadNo]);
}

const COLUMNS = [
  { title: 'Id', class: 'lead word', cell: ({ id, deadNo }) => (id ? searchLink(id) : `No id (number ${deadNo})`) },
  { title: 'Cause', class: 'lead', cell: cause },
  { title: 'Group', class: 'word', cell: ({ group }) => group && literal(group) },
  { title: 'Died', cell: ({ deadAt }) => when(Date.parse(deadAt)) },
  { title: 'Action', class: 'actions', cell: action },
];

export function startDeadLetters() {
  const pager = new Pager();
  const refresh = keepFresh({
    everyMs: 3000,
    load: () => get('v1/dead-letters', { limit: PAGE, ...pager.query }),
    show({ items, next }) {
      const deadNos = items.filter((item) => !item.whyNotRedrivable).map((item) => item.deadNo);
      const text = 'Redrive all shown';
      render(
        byId('dead-actions'),
        deadNos.length > 1 && redriveButton(text, text, plural(deadNos.length, 'dead letter'), deadNos),
      );
      const none = empty(pager.isFirst ? 'No dead letters. What fails for good is kept here.' : 'No more.');
      render(
        byId('dead'),
        items.length > 0 ? table(COLUMNS, items, (item) => item.deadNo) : none,
        pager.view(next, refresh),
      );
    },
    fail(error) {
      render(byId('dead-actions'));
      render(byId('dead'), failure(error));
    },
  });
}
