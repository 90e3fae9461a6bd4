// A slot is 64 bits of the id's hash, and its line. Lines count from 1, so an empty slot has 0.
const SLOT = 3;

/** The line on which each id was first seen. A Map would take five times the memory, and holds only 2^24 entries. */
export class SeenIds {
  private slots = new Uint32Array(1024 * SLOT);
  private size = 0;

  /** The line that has the id already. If there is none, it notes this one. */
  earlierLine(id: string, line: number): number | undefined {
    const earlier = this.put(hashOf(id, 0x9e3779b1), hashOf(id, 0x5f356495), line);
    if (earlier === undefined && ++this.size * SLOT > this.slots.length * 0.75) this.grow();
    return earlier;
  }

  private put(high: number, low: number, line: number): number | undefined {
    const { slots } = this;
    for (let at = (low % (slots.length / SLOT)) * SLOT; ; at = (at + SLOT) % slots.length) {
      if (slots[at + 2] === 0) {
        slots[at] = high;
        slots[at + 1] = low;
        slots[at + 2] = line;
        return undefined;
      }
      if (slots[at] === high && slots[at + 1] === low) return slots[at + 2];
    }
  }

  private grow(): void {
    const old = this.slots;
    this.slots = new Uint32Array(old.length * 2);
    for (let at = 0; at < old.length; at += SLOT) {
      if (old[at + 2] !== 0) this.put(old[at] as number, old[at + 1] as number, old[at + 2] as number);
    }
  }
}

/** 32 bits for each odd `multiplier`. A call of node:crypto for each id would slow an import by a fifth. */
function hashOf(id: string, multiplier: number): number {
  let hash = multiplier;
  for (let at = 0; at < id.length; at++) {
    hash = Math.imul(hash ^ id.charCodeAt(at), multiplier);
    hash ^= hash >>> 15;
  }
  return hash >>> 0;
}
