/** A bar chart of what falls due. */
import { get } from './api.js';
import { byId, h, render } from './dom.js';
import { count, day, minute } from './format.js';
import { keepFresh } from './live.js';
import { empty, failure } from './parts.js';

const LABELS = 6;
const WINDOWS = {
  hour: { period: 'hour', bucket: 'a minute', label: minute },
  day: { period: '24 hours', bucket: 'an hour', label: minute },
  month: { period: '30 days', bucket: 'a day', label: day },
};

function chart({ total, estimated, buckets }, { period, bucket, label }) {
  if (total === 0) return empty(`Nothing falls due in the next ${period}.`);
  const about = estimated ? '~' : '';
  const peak = buckets.reduce((most, each) => (each.count > most.count ? each : most));
  const start = ({ from }) => label(new Date(from));
  const slot = 100 / buckets.length;
  const bar = (each, index) => {
    const height = each.count === 0 ? 0 : Math.max(1.5, (100 * each.count) / peak.count);
    return h(
      'g',
      {},
      h('title', {}, `From ${start(each)}: ${about}${count(each.count)}`),
      h('rect', { class: 'slot', x: index * slot, width: slot, height: 100 }),
      h('rect', { x: (index + 0.1) * slot, width: 0.8 * slot, y: 100 - height, height }),
    );
  };
  const summary = `in the next ${period}. The peak is ${about}${count(peak.count)} ${bucket}, from ${start(peak)}.`;
  const ticks = buckets.filter((_, index) => index % (buckets.length / LABELS) === 0);
  const size = { viewBox: '0 0 100 100', preserveAspectRatio: 'none' };
  return [
    h('p', { class: 'figure' }, h('b', {}, about, count(total)), ' ', summary),
    h('svg', { class: 'chart', ...size, 'aria-hidden': true }, buckets.map(bar)),
    h(
      'div',
      { class: 'axis', 'aria-hidden': true },
      ticks.map((tick) => h('span', {}, start(tick))),
    ),
  ];
}

export function startDueChart() {
  let upcoming;
  function draw() {
    const { value } = byId('window').querySelector(':checked');
    if (upcoming) render(byId('due'), chart(upcoming[value], WINDOWS[value]));
  }
  byId('window').addEventListener('change', draw);
  keepFresh({
    everyMs: 10_000,
    load: () => get('v1/upcoming'),
    show(answer) {
      upcoming = answer;
      draw();
    },
    fail(error) {
      upcoming = undefined;
      render(byId('due'), failure(error));
    },
  });
}
