import { h } from './dom.js';
import { sentence } from './format.js';
import { badge, prose } from './parts.js';

const SIGNS = { ok: '✓', warning: '!', critical: '✕' };

function banner(status, headline, ...details) {
  return h(
    'div',
    { class: `verdict ${status}` },
    h('span', { class: 'sign', role: 'img', 'aria-label': status }, SIGNS[status]),
    h('div', {}, h('h2', { 'aria-live': 'polite' }, prose(sentence(headline))), details),
  );
}

function finding({ severity, stage, message, advice }) {
  const text = h('span', {}, prose(sentence(message)), ' ', h('span', { class: 'muted' }, prose(advice)));
  return h('li', {}, badge(severity, stage), text);
}

export function verdictView({ status, summary, findings }) {
  const [first, ...others] = findings;
  const leads = status !== 'ok' && first;
  const listed = leads ? others : findings;
  return banner(
    status,
    leads ? first.message : summary,
    leads && h('p', {}, prose(first.advice)),
    listed.length > 0 && h('ul', {}, listed.map(finding)),
  );
}

export function unknownVerdict(error) {
  const stale = h('p', { class: 'muted' }, 'Figures below may be out of date. This page keeps trying.');
  return banner('critical', 'Cannot tell whether anything is late.', h('p', {}, prose(error.message)), stale);
}
