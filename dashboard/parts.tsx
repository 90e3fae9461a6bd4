/** The small pieces that panels share. */
import type { ComponentChildren as Children } from 'preact';
import { useId } from 'preact/hooks';
import { addressWith } from './address.js';
import { moment, relative, sentence, span, type Time } from './format.js';
import type { Live } from './live.js';

/** The text always says what the colour says. */
export type Tone = 'ok' | 'warning' | 'critical' | 'note';
export type State = [Tone, string];

const CODE_OR_TIME = /(`[^`]+`|\d{4}-\d\d-\d\dT[\d:.]{12}Z)/;

/** One of the server's sentences, in which `backticks` mark commands, and times are in UTC. */
export function prose(text: string): Children {
  return sentence(text)
    .split(CODE_OR_TIME)
    .map((part, index) => {
      if (index % 2 === 0) return part;
      if (part.startsWith('`')) return <code key={index}>{part.slice(1, -1)}</code>;
      return Number.isNaN(Date.parse(part)) ? part : moment(part);
    });
}

export const empty = (text: string) => <p class="empty">{prose(text)}</p>;
export const badge = (...[tone, text]: State) => <span class={`badge ${tone}`}>{text}</span>;

/** Users' text. Isolated, so that right-to-left characters in it cannot reorder what stands around it. */
export const literal = (text: string) => <bdi class="mono">{text}</bdi>;

export const when = (time: Time) => (
  <time dateTime={new Date(time).toISOString()} title={moment(time)}>
    {relative(time)}
  </time>
);

export const at = (time: Time) => <time dateTime={new Date(time).toISOString()}>{moment(time)}</time>;

export const searchLink = (text: string, by: 'q' | 'kind' = 'q') => (
  <a href={addressWith({ q: '', kind: '', state: '', after: [], [by]: text })}>{literal(text)}</a>
);

export const searchLinks = (texts: readonly string[]) => texts.map((text, i) => [i > 0 && ', ', searchLink(text)]);

/** Those that have a value. */
export const facts = (known: Record<string, Children>) => (
  <dl>
    {Object.entries(known).map(
      ([name, value]) =>
        value && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

export function payloadView({ payload, payloadBase64 }: { payload?: unknown; payloadBase64?: string | undefined }) {
  const text = payloadBase64 === undefined ? JSON.stringify(payload, null, 2) : `In base64: ${payloadBase64}`;
  return text === undefined ? null : <pre>{text}</pre>;
}

export function lateness(overdueMs: number, maxMs: number): State {
  if (overdueMs < 1000) return ['ok', 'on time'];
  return [overdueMs > maxMs ? 'critical' : 'note', `${span(overdueMs)} overdue`];
}

export const TopBar = ({ children }: { children?: Children }) => (
  <header class="top">
    <h1>
      <img src="dashboard/icon.svg" alt="" width="20" height="20" />
      Ripen
    </h1>
    {children}
  </header>
);

export function Panel(props: { id: string; title: string; tools?: Children; children: Children }) {
  const titleId = useId();
  return (
    <section id={props.id} class="panel" aria-labelledby={titleId} tabIndex={-1}>
      <header>
        <h2 id={titleId}>{props.title}</h2>
        {props.tools}
      </header>
      {props.children}
    </section>
  );
}

/** Figures that are stale are dimmed, under the reason. Those of an earlier question cannot be acted on either. */
export function Loaded<Value>({ live, children }: { live: Live<Value>; children: (value: Value) => Children }) {
  const { value, outdated, trouble } = live;
  if (outdated && trouble) return <p class="empty failed">Cannot load this. {prose(trouble)}</p>;
  if (value === undefined) return empty('Loading…');
  return (
    <>
      {trouble && <p class="caveat warning">Out of date. {prose(trouble)}</p>}
      <div class={trouble || outdated ? 'dimmed' : ''} inert={outdated}>
        {children(value)}
      </div>
    </>
  );
}

export interface Column<Row> {
  title: string;
  class?: 'lead' | 'word' | 'lead word' | 'number' | 'actions';
  cell(row: Row): Children;
}

/** On a phone a row becomes a card, labelled from the titles. */
export function table<Row>(columns: Column<Row>[], rows: readonly Row[], keyOf: (row: Row) => string | number) {
  return (
    <table>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column.title} scope="col" class={column.class}>
              <span>{column.title}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map((column) => (
              <td key={column.title} class={column.class} data-label={column.title}>
                {column.cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** The options of a `select`. The first stands for no choice. */
export const options = (none: string, names: readonly string[]) =>
  ['', ...names].map((name) => (
    <option key={name} value={name}>
      {name || none}
    </option>
  ));

/** A bar whose value is null has no reading. */
export function bars(values: readonly { value: number | null; title: string }[], ticks: readonly string[]) {
  const peak = Math.max(...values.map(({ value }) => value ?? 0));
  const slot = 100 / values.length;
  return (
    <>
      <svg class="chart" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        {values.map(({ value, title }, index) => {
          const height = value === null ? 0 : Math.max(3, (100 * value) / (peak || 1));
          return (
            <g key={index}>
              <title>{title}</title>
              <rect class="slot" x={index * slot} width={slot} height="100" />
              <rect
                class={value ? '' : 'zero'}
                x={(index + 0.1) * slot}
                width={0.8 * slot}
                y={100 - height}
                height={height}
              />
            </g>
          );
        })}
      </svg>
      <div class="axis" aria-hidden="true">
        {ticks.map((tick, index) => (
          <span key={index}>{tick}</span>
        ))}
      </div>
    </>
  );
}
