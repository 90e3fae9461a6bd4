/** Protobuf schemas from the registry. */
import protobuf from 'protobufjs';
import type { Registered } from './client.js';

/** `path` is given if it came in a header, and otherwise begins the body. Throws if the schema is not valid. */
export function protobufDecoder({ definition, referred }: Registered): (body: Buffer, path?: Buffer) => unknown {
  const root = new protobuf.Root();
  // First, so that its messages come first in a package that it shares with the others.
  const main = protobuf.parse(definition, root);
  const files = [main, ...referred.map((each) => protobuf.parse(each, root))];
  // Google's own types, such as Timestamp, are imported without being registered.
  for (const name of new Set(files.flatMap(({ imports = [] }) => imports))) {
    root.addJSON(protobuf.common.get(name)?.nested ?? {});
  }
  const file = main.package ? root.define(main.package) : root;

  return (body, path) => {
    const input = protobuf.Reader.create(body);
    const message = pathIn(path ? protobuf.Reader.create(path) : input).reduce<protobuf.Namespace | undefined>(
      (parent, index) => parent?.nestedArray.filter((each) => each instanceof protobuf.Type)[index],
      file,
    );
    if (!(message instanceof protobuf.Type)) throw new Error('it names a message that the schema does not have.');
    return message.toObject(message.decode(input), { longs: String, enums: String, defaults: true });
  };
}

/** The way to a message among those of the file: a count and the indexes, or 0 for the first. */
function pathIn(input: protobuf.Reader): number[] {
  // @kafkajs/confluent-schema-registry writes no path, so its first byte is a field's tag, which is at least 8.
  const count = (input.buf[0] ?? 8) < 8 ? input.sint32() : 0;
  return count > 0 ? Array.from({ length: count }, () => input.sint32()) : [0];
}
