import type { ComponentChildren, JSX } from 'preact';
import { duration, grouped } from '../text/text.ts';
import { linkTo, pathOf, type Query } from './address.ts';
import type { Polled } from './api.ts';

export const figureText = (value: number | undefined): string => (value === undefined ? '?' : grouped(value));

export function Time({ at }: { at: string | undefined }): JSX.Element | null {
  if (!at) return null;
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return <time dateTime={at}>{isToday ? date.toLocaleTimeString() : date.toLocaleString()}</time>;
}

export function ranFor({ startedAt, endedAt }: { startedAt?: string; endedAt?: string } = {}): string {
  return startedAt
    ? duration(Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000)
    : '';
}

export function State({ state }: { state: string }): JSX.Element {
  return <span class={`state ${state}`}>{state}</span>;
}

export function JobLink({ id, view = 'jobs' }: { id: string; view?: string }): JSX.Element {
  return <a href={linkTo(pathOf(view, id))}>{id}</a>;
}

/** On a phone it scrolls sideways, by keyboard too. */
export function Table({
  label,
  head,
  children,
}: {
  label: string;
  head: string[];
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="card scrolls" role="region" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {head.map((name) => (
              <th scope="col">{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Text({ label, children }: { label: string; children: string }): JSX.Element {
  return (
    <pre class="card" role="region" aria-label={label} tabIndex={0}>
      {children}
    </pre>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): JSX.Element {
  const known = Object.entries(facts).filter(([, value]) => value !== undefined && value !== '');
  return (
    <dl class="card">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Shows an answer once there is one, and says so when it is out of date. */
export function Loaded<Answer>({
  from: { data, error, at },
  children,
}: {
  from: Polled<Answer>;
  children: (data: Answer) => ComponentChildren;
}): JSX.Element {
  return (
    <>
      {error && (
        <p class="problem" role="alert">
          {error.message} {at && `This is how it was at ${at.toLocaleTimeString()}.`}
        </p>
      )}
      {data ? children(data) : !error && <p role="status">Loading…</p>}
    </>
  );
}

export function valuesOf(event: SubmitEvent): Record<string, string> {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>;
}

interface Field {
  name: string;
  label: string;
  hint?: string;
  choices?: readonly string[];
}

/** A form whose values are the view's address. */
export function FilterForm({ view, query, fields }: { view: string; query: Query; fields: Field[] }): JSX.Element {
  return (
    <form
      class="bar"
      role="search"
      key={JSON.stringify(query)}
      onSubmit={(event) => (location.hash = linkTo(view, valuesOf(event)))}
    >
      {fields.map(({ name, label, hint, choices }) => (
        <label class={name}>
          {label}
          {choices ? (
            <select name={name}>
              {[...new Set(['', ...choices, query[name] ?? ''])].map((choice) => (
                <option value={choice} {...{ defaultSelected: choice === query[name] }}>
                  {choice || 'any'}
                </option>
              ))}
            </select>
          ) : (
            <input
              name={name}
              defaultValue={query[name]}
              placeholder={hint}
              autocomplete="off"
              autocapitalize="off"
              spellcheck={false}
            />
          )}
        </label>
      ))}
      <button class="primary">Show</button>
    </form>
  );
}
