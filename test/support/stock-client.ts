/** Kafka as any other application reaches it. */
import kafkajs from 'kafkajs';
import { servers } from './servers.js';

/** kafkajs as it comes, but patient: by itself it gives a connection 1 s, which a busy machine can miss. */
export function stockKafka(config: Partial<kafkajs.KafkaConfig> = {}) {
  return new kafkajs.Kafka({
    brokers: servers.brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 30_000,
    retry: { retries: 30, initialRetryTime: 50, maxRetryTime: 1000 },
    ...config,
  });
}
