import type { JSX } from 'preact';
import type { FarmStatus, StreamStatus } from '../observe/status.ts';
import { duration, grouped, size } from '../text/text.ts';
import { linkTo } from './address.ts';
import { figureText } from './parts.tsx';
import { Figure, StreamCard } from './stream-card.tsx';

/** Streams in trouble come first, by their most urgent alarm. */
function byTrouble({ streams, alarms, incoming }: FarmStatus): StreamStatus[] {
  const rankOf = ({ name, waiting }: StreamStatus): number => {
    const rank = alarms.findIndex(({ stream }) => stream === name);
    return rank >= 0 ? rank : alarms.length + Number(waiting !== undefined && !incoming?.held[name]);
  };
  return streams.toSorted((a, b) => rankOf(a) - rankOf(b));
}

function Totals({
  status: { incoming, routers, storage, alarms, deadLetters, lost },
}: {
  status: FarmStatus;
}): JSX.Element {
  const isFiring = (name: string): boolean => alarms.some(({ alarm }) => alarm === name);
  const reasons = Object.entries(deadLetters?.byReason ?? {}).flatMap(([reason, jobs]) =>
    jobs > 0 ? `${grouped(jobs)} ${reason}` : [],
  );
  const replicas = routers.map(
    ({ host, lead, inForce }) => `${host} (${lead ? 'lead' : 'standby'}${inForce ? '' : ', file differs'})`,
  );
  return (
    <section class="card figures totals" aria-label="The farm">
      <Figure label="not yet routed" value={figureText(incoming?.waiting)} isBad={isFiring('routing-stalled')} />
      <Figure
        label="dead letters"
        value={figureText(deadLetters?.total)}
        isBad={reasons.length > 0}
        note={reasons.join(', ')}
        href={linkTo('dead-letters')}
      />
      <Figure
        label="lost"
        value={figureText(lost?.total)}
        isBad={isFiring('lost-jobs')}
        href={linkTo('jobs', { state: 'lost' })}
      />
      <Figure
        label={routers.length === 1 ? 'router' : 'routers'}
        value={String(routers.length)}
        isBad={routers.some(({ inForce }) => !inForce)}
        note={replicas.join(', ')}
      />
      {storage && (
        <Figure
          label="stored"
          value={size(storage.usedBytes)}
          isBad={isFiring('storage')}
          note={`of ${size(storage.limitBytes)}`}
        />
      )}
    </section>
  );
}

export function Overview({ status }: { status: FarmStatus }): JSX.Element {
  const { alarms, time, incoming, namespace, tiers } = status;
  const job = JSON.stringify({ tier: tiers[0] }).replaceAll("'", String.raw`\u0027`);
  return (
    <>
      <ul class="alarms">
        {alarms.map(({ alarm, stream, message, action, since }) => (
          <li key={`${alarm} ${stream}`}>
            <a href={`runbook#${alarm}`}>
              <b>{alarm}</b>
            </a>
            <div>
              <p>{message}</p>
              <small>{action}</small>
            </div>
            <time dateTime={since}>
              {duration(Math.max(0, Math.round((Date.parse(time) - Date.parse(since)) / 1000)))}
            </time>
          </li>
        ))}
      </ul>
      {incoming?.routedThrough === 0 && incoming.waiting === 0 && (
        <p class="card">
          No job has come yet. Try:{' '}
          <code>
            echo '{job}' | render-router submit{namespace !== 'render' && ` --namespace ${namespace}`}
          </code>
        </p>
      )}
      <Totals status={status} />
      <div class="streams">
        {byTrouble(status).map((stream) => (
          <StreamCard key={stream.name} stream={stream} status={status} />
        ))}
      </div>
    </>
  );
}
