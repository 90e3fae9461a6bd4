/** The stages as a picture: how many wait in each, and whether any is late. The stylesheet draws the arrows. */
import { h } from './dom.js';
import { count, plural, relative, shortCount, span } from './format.js';
import { badge, lateness } from './parts.js';

const BAR_HEIGHT = 36;

function total(backlogs) {
  return {
    waiting: backlogs.reduce((sum, { waiting }) => sum + waiting, 0),
    estimated: backlogs.some(({ estimated }) => estimated),
    overdueMs: Math.max(0, ...backlogs.map(({ overdueMs }) => overdueMs)),
  };
}

function box(area, title, { waiting, estimated }, unit, state, extra) {
  const tone = ['critical', 'warning'].find((name) => state.classList.contains(name)) ?? '';
  const figure = h('b', { title: estimated ? 'An estimate' : undefined }, `${estimated ? '~' : ''}${count(waiting)}`);
  return h(
    'li',
    { class: `stage ${area} ${tone}` },
    h('h3', {}, title),
    h('p', { class: 'figure' }, figure, ' ', unit),
    extra,
    state,
  );
}

function ladder(tiers, maxMs) {
  const most = Math.max(1, ...tiers.map(({ waiting }) => waiting));
  const rung = ({ name, waiting, estimated, overdueMs }) => {
    // By square root, so that a short tier's few still show beside a long tier's millions.
    const height = waiting === 0 ? 1 : Math.max(3, BAR_HEIGHT * Math.sqrt(waiting / most));
    const late = overdueMs > maxMs;
    const state = overdueMs < 1000 ? 'on time' : `${span(overdueMs)} overdue`;
    return h(
      'li',
      { class: late ? 'critical' : waiting === 0 ? 'idle' : '', title: `${name}: ${count(waiting)} waiting, ${state}` },
      h('span', {}, `${estimated ? '~' : ''}${shortCount(waiting)}`),
      h('svg', { height, 'aria-hidden': true }, h('rect', { width: '100%', height, rx: 2 })),
      h('b', {}, name.replace('tier ', '')),
      late && h('span', {}, `+${span(overdueMs)}`),
    );
  };
  return h('ol', { class: 'ladder', 'aria-label': 'Tiers' }, tiers.map(rung));
}

export function flowView({ stages, roles, watermarks, scanner, outbox, groups, deadLetters, maxMs }) {
  const of = (role) => stages.filter((stage) => stage.role === role);
  const note = (text) => h('p', { class: 'muted' }, text);

  function stage(role, title, unit, extra) {
    const backlog = total(of(role));
    const { processes, expected } = roles.find((each) => each.role === role);
    const stalledMs = watermarks.find((each) => each.role === role)?.behindMs ?? 0;
    let state = lateness(backlog.overdueMs, maxMs);
    if (backlog.overdueMs <= maxMs && stalledMs > maxMs) state = badge('critical', `stalled ${span(stalledMs)}`);
    if (processes === 0) state = expected ? badge('critical', 'not running') : badge('note', 'not in use');
    const overdue = processes === 0 && expected && backlog.overdueMs >= 1000;
    return box(role, title, backlog, unit, state, [overdue && note(`${span(backlog.overdueMs)} overdue`), extra]);
  }

  const lanes = groups.flatMap((group) => group.lanes);
  const pending = lanes.reduce((sum, lane) => sum + lane.pending, 0);
  const active = groups.filter(({ paused }) => !paused);
  const groupState = groups.length > 0 ? lateness(total(active).overdueMs, maxMs) : badge('note', 'none yet');
  const dead = { waiting: deadLetters.total, estimated: deadLetters.estimated };
  const deadState = deadLetters.new > 0 ? badge('warning', `${count(deadLetters.new)} new`) : badge('ok', 'none new');
  const lastScan =
    scanner.lastScanMs === null ? 'No scan yet' : `Last scan ${relative(Math.min(scanner.lastScanMs, Date.now()))}`;
  return h(
    'ol',
    { class: 'flow' },
    stage('router', 'Router', 'to route', note('From producers')),
    stage('tier', 'Tiers', 'waiting', ladder(of('tier'), maxMs)),
    stage('release', 'Release', 'about due', note('The last seconds')),
    box('groups', 'Groups', total(lanes), 'unread', groupState, note(`${count(pending)} pending`)),
    stage('catalog', 'Catalog', 'to log', note('Only for search')),
    stage('scanner', 'Scanner', 'parked', note(lastScan)),
    stage('relay', 'Relay', 'in the outbox', note(`${plural(outbox.commands, 'command')} from transactions`)),
    box('dead', 'Dead letters', dead, 'kept', deadState, note('Given up on')),
  );
}
