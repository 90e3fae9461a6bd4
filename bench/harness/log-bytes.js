// The size of Kafka's logs, by DescribeLogDirs version 1, which kafkajs lacks. For plaintext listeners only.
import { connect } from 'node:net';
import { sum } from './numbers.js';

// Size, API key 35, version 1, a correlation id, an empty client id, and null for "every topic".
const REQUEST = Buffer.from('0000000e' + '0023' + '0001' + '00000001' + '0000' + 'ffffffff', 'hex');

async function describeLogDirs(broker) {
  const { hostname, port } = new URL(`kafka://${broker}`);
  const socket = connect(Number(port), hostname);
  socket.setTimeout(10_000, () => socket.destroy(new Error(`${broker} did not describe its logs.`)));
  socket.write(REQUEST);
  let answer = Buffer.alloc(0);
  for await (const chunk of socket) {
    answer = Buffer.concat([answer, chunk]);
    if (answer.length >= 4 && answer.length >= 4 + answer.readInt32BE(0)) return answer;
  }
  throw new Error(`${broker} did not describe its logs. The disk figure needs a plaintext listener.`);
}

function bytesIn(answer, prefix) {
  let at = 12;
  const next = (length) => {
    at += length;
    return answer.subarray(at - length, at);
  };
  const string = () => next(next(2).readInt16BE()).toString();
  let total = 0;
  for (let dirs = next(4).readInt32BE(); dirs > 0; dirs--) {
    const errorCode = next(2).readInt16BE();
    const dir = string();
    if (errorCode !== 0) throw new Error(`Kafka cannot describe ${dir}: error ${errorCode}.`);
    for (let topics = next(4).readInt32BE(); topics > 0; topics--) {
      const counts = string().startsWith(prefix);
      for (let partitions = next(4).readInt32BE(); partitions > 0; partitions--) {
        const size = Number(next(21).readBigInt64BE(4));
        if (counts) total += size;
      }
    }
  }
  return total;
}

/** Every replica that the named brokers hold of the topics whose names begin with `prefix`. */
export async function logBytes(brokers, prefix) {
  return sum(await Promise.all(brokers.map(async (broker) => bytesIn(await describeLogDirs(broker), prefix))));
}
