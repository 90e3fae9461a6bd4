import type { ProcessorContext } from './context.js';

export function runJanitor({ clock, signal }: ProcessorContext): Promise<void> {
  return clock.sleep(60_000, signal);
}
