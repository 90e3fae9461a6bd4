/** The small pieces that panels share. */
import { h } from './dom.js';
import { moment, relative, span } from './format.js';

/** A sentence in which `backticks` mark commands. */
export const prose = (text) => text.split('`').map((part, index) => (index % 2 ? h('code', {}, part) : part));

export const empty = (text) => h('p', { class: 'empty' }, prose(text));
export const failure = (error) => h('p', { class: 'empty failed' }, 'Cannot load this: ', prose(error.message));
export const footnote = (text) => h('p', { class: 'footnote' }, prose(text));

/** `tone` is ok, warning, critical or note. The text always says what the colour says. */
export const badge = (tone, text) => h('span', { class: `badge ${tone}` }, text);

/** Users' text. Isolated, so that right-to-left characters in it cannot reorder what stands around it. */
export const literal = (text) => h('bdi', { class: 'mono' }, text);

export const when = (ms) => h('time', { datetime: new Date(ms).toISOString(), title: moment(ms) }, relative(ms));

export const button = (text, onclick, attributes = {}) =>
  h('button', { type: 'button', key: text, onclick, ...attributes }, text);

export const searchLink = (text) => h('a', { href: `#${new URLSearchParams({ q: text })}` }, literal(text));

export function lateness(overdueMs, maxMs) {
  if (overdueMs < 1000) return badge('ok', 'on time');
  return badge(overdueMs > maxMs ? 'critical' : 'note', `${span(overdueMs)} overdue`);
}

/** A column is `{ title, cell(row), class }`. On a phone a row becomes a card, labelled from the titles. */
export function table(columns, rows, keyOf) {
  const heading = (column) => h('th', { scope: 'col', class: column.class }, column.title);
  const cell = (row) => (column) => h('td', { class: column.class, 'data-label': column.title }, column.cell(row));
  const line = (row) => h('tr', { key: keyOf(row) }, columns.map(cell(row)));
  return h('table', {}, h('thead', {}, h('tr', {}, columns.map(heading))), h('tbody', {}, rows.map(line)));
}
