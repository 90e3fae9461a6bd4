/**
 * JSON whose integers keep all their digits. Beyond `Number.MAX_SAFE_INTEGER`, digits alone stand for a BigInt, and a
 * number is written with an exponent, so each comes back as it went.
 *
 * Node 20's JSON can neither show nor write a number's text. So each such number goes through it as a stand-in: an even
 * number from 2^53 on, which is an index into the list of the true ones. Ordinary payloads never come here.
 */

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const FIRST_STAND_IN = 2 ** 53;

export function isLarge(value: unknown): value is number {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** `json` must be valid, and its depth checked. */
export function parseExactly(json: string): unknown {
  const large = new StandIns<number | bigint>();
  const text = replaceLarge(json, (token) => large.add(/^-?\d+$/.test(token) ? BigInt(token) : Number(token)));
  // Not by a reviver, for which Node 22 and later keep a second tree as large as the first.
  const restore = (value: unknown): unknown => {
    if (isLarge(value)) return large.get(value);
    if (typeof value !== 'object' || value === null) return value;
    const members = value as Record<string | number, unknown>;
    for (const name of Array.isArray(value) ? value.keys() : Object.keys(value)) members[name] = restore(members[name]);
    return value;
  };
  return restore(JSON.parse(text));
}

export function stringifyExactly(value: unknown): string {
  const large = new StandIns<string>();
  const json = JSON.stringify(value, (_, member) => {
    if (typeof member === 'bigint') return large.add(String(member));
    const number = member instanceof Number ? member.valueOf() : member;
    return isLarge(number) ? large.add(number.toExponential()) : member;
  });
  return replaceLarge(json, (token) => large.get(Number(token)));
}

function replaceLarge(json: string, replace: (token: string) => number | string): string {
  return json.replace(STRING_OR_NUMBER, (token) => (isLarge(Number(token)) ? String(replace(token)) : token));
}

class StandIns<Value> {
  readonly #values: Value[] = [];

  add(value: Value): number {
    return FIRST_STAND_IN + 2 * (this.#values.push(value) - 1);
  }

  get(standIn: number): Value {
    return this.#values[(standIn - FIRST_STAND_IN) / 2] as Value;
  }
}
