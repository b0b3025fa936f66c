import { type JSX, render } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { FarmStatus } from '../observe/status.ts';
import type { Rights } from '../operations/as-user.ts';
import { count } from '../text/text.ts';
import { linkTo, type Place, usePlace } from './address.ts';
import { hasLogin, type Polled, setLogin, usePoll } from './api.ts';
import { type Change, ChangeDialog, Propose } from './change.tsx';
import { DeadLetter, DeadLetters } from './dead-letters.tsx';
import { Job } from './job.tsx';
import { Jobs } from './jobs.tsx';
import { Login } from './login.tsx';
import { Machines } from './machines.tsx';
import { Overview } from './overview.tsx';
import { RulesHistory, RulesRevision } from './rules.tsx';

const STATUS_MS = { every: 1000, within: 2500 };
const VIEWS: Record<string, string> = {
  '': 'Overview',
  jobs: 'Jobs',
  workers: 'Machines',
  'dead-letters': 'Dead letters',
  rules: 'Rules',
};

/** Another site could frame the console, and trick its user into a click. */
const isFramed = window.top !== window;

/** Green only on fresh figures of everything. */
function verdictOf({ data, error }: Polled<FarmStatus>): { text: string; kind: 'good' | 'bad' | 'unsure' } {
  if (error) return { text: 'No figures', kind: 'bad' };
  if (!data) return { text: 'Loading', kind: 'unsure' };
  if (data.alarms.length > 0) return { text: count(data.alarms.length, 'alarm'), kind: 'bad' };
  const isWhole = data.incoming && data.deadLetters && data.streams.every(({ waiting }) => waiting !== undefined);
  return isWhole ? { text: 'All clear', kind: 'good' } : { text: 'Cannot read the broker', kind: 'bad' };
}

function UsersView({ place: { view, name, query }, streams }: { place: Place; streams: string[] }): JSX.Element {
  if (view === 'jobs') return name ? <Job id={name} query={query} /> : <Jobs query={query} streams={streams} />;
  if (view === 'dead-letters') return name ? <DeadLetter key={name} id={name} /> : <DeadLetters query={query} />;
  if (view === 'rules') return name ? <RulesRevision number={name} /> : <RulesHistory />;
  return view === 'workers' ? <Machines query={query} streams={streams} /> : <p>There is no such view.</p>;
}

function Header({
  status,
  view,
  user,
}: {
  status: Polled<FarmStatus>;
  view: string;
  user: JSX.Element | false;
}): JSX.Element {
  const { text, kind } = verdictOf(status);
  const farm = `${status.data?.namespace ?? 'render'} farm`;
  useEffect(() => void (document.title = `${kind === 'bad' ? `(${text}) ` : ''}${VIEWS[view] ?? view} · ${farm}`));
  return (
    <header>
      <h1>{farm}</h1>
      <span class={`verdict ${kind}`} role="status">
        {text}
      </span>
      {!isFramed && (
        <nav>
          {Object.entries(VIEWS).map(([path, label]) => (
            <a href={linkTo(path)} aria-current={path === view ? 'page' : undefined}>
              {label}
            </a>
          ))}
        </nav>
      )}
      <span class="about">
        {status.data && `revision ${status.data.revision}`} {user}
      </span>
    </header>
  );
}

function Console(): JSX.Element {
  const [place, main] = [usePlace(), useRef<HTMLElement>(null)];
  const status = usePoll<FarmStatus>('status', STATUS_MS.every, STATUS_MS.within);
  const me = usePoll<Rights & { user?: string }>('me', Infinity);
  const [change, setChange] = useState<Change>();
  const view = isFramed ? '' : place.view;
  const needsLogin = me.error?.status === 401;
  const signOut = (): void => {
    setLogin(undefined);
    location.reload();
  };
  // A keyboard's user goes on from the top of the new view.
  useEffect(() => {
    if (location.hash) main.current?.focus({ preventScroll: true });
  }, [view, place.name]);
  const user = !isFramed && !needsLogin && hasLogin() && (
    <>
      · {me.data?.user}{' '}
      <button type="button" onClick={signOut}>
        Sign out
      </button>
    </>
  );
  return (
    <Propose.Provider value={me.data?.mayChange && !needsLogin && !isFramed ? setChange : undefined}>
      {status.error && (
        <p id="offline" role="alert">
          {status.error.message}{' '}
          {status.at && `The figures below are out of date: they are from ${status.at.toLocaleString()}.`}
        </p>
      )}
      <Header status={status} view={view} user={user} />
      <main ref={main} tabIndex={-1} class={status.error && view === '' ? 'stale' : ''}>
        {view === '' ? (
          status.data && <Overview status={status.data} />
        ) : needsLogin ? (
          <Login />
        ) : (
          <UsersView place={place} streams={status.data?.streams.map(({ name }) => name) ?? []} />
        )}
      </main>
      {change && <ChangeDialog change={change} onClose={() => setChange(undefined)} />}
    </Propose.Provider>
  );
}

render(<Console />, document.body);
