const refreshers = [];

/**
 * Keeps a panel fresh while the tab is visible, one request at a time. Returns a function that refreshes it at once.
 * An answer that a newer request has overtaken is dropped.
 */
export function keepFresh({ everyMs, load, show, fail }) {
  let timer;
  let latest = 0;
  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    try {
      const answer = await load();
      if (mine === latest) show(answer);
    } catch (error) {
      if (mine === latest) fail(error);
    }
    if (mine === latest) timer = setTimeout(() => document.hidden || refresh(), everyMs);
  }
  refreshers.push(refresh);
  refresh();
  return refresh;
}

export function refreshAll() {
  for (const refresh of refreshers) refresh();
}

document.addEventListener('visibilitychange', () => document.hidden || refreshAll());
