"""Retries for a confluent-kafka consumer. Ripen counts the attempts, waits out the gaps and keeps the dead letters."""
import signal
import threading
import traceback
from confluent_kafka import Consumer, KafkaException, Producer


def consume(brokers, group, topic, retry_topic, handle, gaps="30s,2m,1h", schedule="ripen.schedule"):
    producer = Producer({"bootstrap.servers": brokers, "acks": "all"})
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": group,
                         "auto.offset.reset": "earliest", "enable.auto.offset.store": False})
    consumer.subscribe([topic, retry_topic])
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # The record in hand is finished first.
        signal.signal(number, lambda *_: stopping.set())
    try:
        while not stopping.is_set():
            record = consumer.poll(1)
            if record is None:
                continue
            if record.error():
                raise KafkaException(record.error())
            try:
                handle(record)
            except Exception as error:
                # On any other topic, Ripen's headers are those of somebody else's retries.
                kept = [h for h in record.headers() or [] if record.topic() == retry_topic or not h[0].startswith("ripen-")]
                headers = kept + [
                    ("ripen-target", retry_topic),
                    ("ripen-retry", gaps),
                    ("ripen-error", f"{error!r}\n{traceback.format_exc()}".encode(errors="replace")[:4000]),
                    ("ripen-command-id", f"{record.topic()}/{record.partition()}/{record.offset()}"),
                ]
                failures = []
                producer.produce(schedule, record.value(), record.key(), headers=headers,
                                 on_delivery=lambda failure, _: failures.append(failure))
                producer.flush()
                if failures[0]:
                    raise KafkaException(failures[0])
            consumer.store_offsets(record)  # Only once it is handled, or Ripen has it.
    finally:
        consumer.close()
