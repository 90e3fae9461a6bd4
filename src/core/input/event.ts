/** From a record to the event that a watcher's function gets, and on to its commands. The test kit does the same. */
import { isUtf8 } from 'node:buffer';
import { messageOf } from '../errors.js';
import { commandsOfEvent, type EventPlace } from '../flow/watching.js';
import type { Command, RawRecord } from '../model.js';
import { userHeaderBytes, userHeaders } from './payload.js';
import type { WatchedEvent, WatchFunction } from './watch.js';

/** An event's commands, or why it becomes a dead letter. */
export type Reaction = Command[] | string;

export function eventOf(
  { topic, partition }: Pick<WatchedEvent, 'topic' | 'partition'>,
  { offset, timestamp, key, value: valueBytes, headers }: RawRecord & Pick<WatchedEvent, 'offset' | 'timestamp'>,
  value: unknown,
): WatchedEvent {
  const text = key && isUtf8(key) ? key.toString() : key;
  return {
    topic,
    partition,
    offset,
    timestamp,
    key: text,
    value,
    valueBytes,
    headers: userHeaders(headers),
    headerBytes: userHeaderBytes(headers),
  };
}

/** A promise only if the function gives one. It never throws or rejects. */
export function react(
  call: WatchFunction,
  event: WatchedEvent,
  place: EventPlace,
  nowMs: number,
): Reaction | Promise<Reaction> {
  const failed = (error: unknown) => `The function for topic "${event.topic}" failed: ${messageOf(error)}`;
  try {
    const returned = call(event);
    if (typeof (returned as PromiseLike<unknown> | undefined)?.then !== 'function')
      return commandsOfEvent(returned, place, nowMs);
    return Promise.resolve(returned)
      .then((actions) => commandsOfEvent(actions, place, nowMs))
      .catch(failed);
  } catch (error) {
    return failed(error);
  }
}
