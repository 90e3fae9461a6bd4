import { h } from './dom.js';
import { button } from './parts.js';

/** Where a list stands: the cursors of the pages turned so far. */
export class Pager {
  #cursors = [];

  get query() {
    return this.#cursors.length > 0 ? { after: this.#cursors.at(-1) } : {};
  }

  get isFirst() {
    return this.#cursors.length === 0;
  }

  reset() {
    this.#cursors = [];
  }

  view(next, refresh) {
    const earlier = this.#cursors;
    const turnTo = (cursors) => () => {
      this.#cursors = cursors;
      refresh();
    };
    const buttons = [
      !this.isFirst && button('Previous', turnTo(earlier.slice(0, -1))),
      next !== null && button('Next', turnTo([...earlier, next])),
    ];
    return buttons.some(Boolean) && h('p', { class: 'pager', key: 'pager' }, buttons);
  }
}
