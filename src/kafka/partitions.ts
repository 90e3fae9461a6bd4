import type { TopicPartition } from './types.js';

export function keyOf({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

export function isSamePartition(a: TopicPartition, b: TopicPartition): boolean {
  return a.topic === b.topic && a.partition === b.partition;
}

export function inPartition<Item extends TopicPartition>(items: readonly Item[], at: TopicPartition): Item | undefined {
  return items.find((item) => isSamePartition(item, at));
}
