/** The test kit's watchers. A test gives them events, which become commands as they do in a real watcher. */

import { invalidInput } from '../core/errors.js';
import { EventTimes, FIRST_SOURCE_NO } from '../core/flow/watching.js';
import { checkFields, quote } from '../core/input/bad-input.js';
import { eventOf, react } from '../core/input/event.js';
import type { Instant } from '../core/input/fields.js';
import { parseInstant } from '../core/input/instant.js';
import { decodePayload, encodePayload } from '../core/input/payload.js';
import { checkWatchOptions, type Watcher, type WatchSettings } from '../core/input/watch.js';
import type { Command } from '../core/model.js';

export interface TestEvent {
  /** Stored as a payload is. None makes a tombstone. */
  value?: unknown;
  key?: string | undefined;
  /** Default: the kit's time. */
  timestamp?: Instant | undefined;
  headers?: Readonly<Record<string, string | Uint8Array>> | undefined;
}

const FIELDS = new Set(['value', 'key', 'timestamp', 'headers']);

/** Each topic has one partition. */
export class TestWatchers {
  readonly #running = new Set<WatchSettings>();
  readonly #sources: { watcher: string; topic: string; times: EventTimes }[] = [];
  readonly #ends = new Map<string, number>();

  start(options: unknown): Watcher {
    const settings = checkWatchOptions(options);
    this.#running.add(settings);
    for (const topic of settings.functions.keys()) {
      if (this.#indexOf(settings.name, topic) < 0)
        this.#sources.push({ watcher: settings.name, topic, times: new EventTimes('') });
    }
    return { stop: async () => void this.#running.delete(settings), metrics: async () => '' };
  }

  /** The commands of every watcher of the topic. What would be a dead letter is thrown, so that the test shows it. */
  async commandsOf(topic: string, given: TestEvent, nowMs: number): Promise<Command[]> {
    checkFields(given, FIELDS);
    const calls = new Map(
      [...this.#running].flatMap(({ name, functions }) => {
        const call = functions.get(topic);
        return call ? [[name, call] as const] : [];
      }),
    );
    if (calls.size === 0)
      throw invalidInput('topic', `no running watcher reads topic ${quote(topic)}. Call watch first.`);
    const offset = this.#ends.get(topic) ?? 0;
    this.#ends.set(topic, offset + 1);
    const record = {
      offset,
      timestamp: parseInstant(given.timestamp ?? nowMs, 'timestamp'),
      key: given.key === undefined ? null : Buffer.from(given.key),
      value: encodePayload(given.value),
      headers: Object.entries(given.headers ?? {}).map(([name, value]) => ({ name, value: Buffer.from(value) })),
    };
    const commands: Command[] = [];
    for (const [name, call] of calls) {
      const index = this.#indexOf(name, topic);
      const times = this.#sources[index]?.times as EventTimes;
      times.sight([record], nowMs);
      const place = { ...times.timesOf(offset, record.timestamp), sourceNo: FIRST_SOURCE_NO + index, offset };
      const event = eventOf({ topic, partition: 0 }, record, decodePayload(record.value, []));
      const reaction = await react(call, event, place, nowMs);
      if (typeof reaction === 'string')
        throw invalidInput('watch', `watcher ${quote(name)} would make a dead letter. ${reaction}`);
      commands.push(...reaction);
    }
    return commands;
  }

  #indexOf(watcher: string, topic: string): number {
    return this.#sources.findIndex((source) => source.watcher === watcher && source.topic === topic);
  }
}
