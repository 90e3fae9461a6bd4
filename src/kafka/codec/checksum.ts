import * as codecs from '#codecs';
import { crc32c as inJavaScript } from '../connection/kafkajs.js';

/** JavaScript takes a few microseconds for this much, so a producer of small batches never loads the addon. */
const ADDON_FROM_BYTES = 1024;

export function crc32c(bytes: Buffer): number {
  return bytes.length < ADDON_FROM_BYTES ? inJavaScript(bytes) : codecs.crc32c(bytes);
}
