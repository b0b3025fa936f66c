import { REASONS } from '../job/reasons.ts';
import type { ReasonGroup } from '../operations/dead-letters/list.ts';
import type { Replayed } from '../operations/dead-letters/replay.ts';
import type { ShownLetter } from '../operations/dead-letters/show.ts';
import { count, grouped } from '../text/text.ts';
import { purgedText, replayedLines } from '../text/totals.ts';
import { pathOf, type Query, withQuery } from './address.ts';
import { usePoll } from './api.ts';
import { changeAt, ChangeButton, Propose } from './change.tsx';
import { Facts, FilterForm, JobLink, Loaded, Table, Text, Time } from './parts.tsx';
import type { JSX } from 'preact';
import { useContext, useState } from 'preact/hooks';

function LetterControls({ selection, what }: { selection: object; what: string }): JSX.Element | null {
  const [edit, setEdit] = useState('');
  if (!useContext(Propose)) return null;
  const [field = '', ...value] = edit.split('=');
  const set = edit.trim() ? { [field.trim()]: value.join('=').trim() } : {};
  return (
    <div class="bar">
      <input
        aria-label={`A value to change in ${what}`}
        placeholder="change, as in tier=gpu"
        pattern=".+=.*"
        onInput={(event) => setEdit(event.currentTarget.value)}
      />
      <ChangeButton
        label="Replay"
        change={() =>
          changeAt<Replayed>(`Replay ${what}`, 'dead-letters/replay', { ...selection, set }, (result, isDryRun) =>
            replayedLines(result, isDryRun).join('\n'),
          )
        }
      />
      <ChangeButton
        label="Purge"
        change={() =>
          changeAt<{ purged: number }>(
            `Delete ${what} for good`,
            'dead-letters/purge',
            selection,
            ({ purged }, isDryRun) => purgedText(purged, isDryRun),
          )
        }
      />
    </div>
  );
}

function ReasonSection({
  group: { reason, count: letters, oldest, causes, letters: newest },
  query,
}: {
  group: ReasonGroup;
  query: Query;
}): JSX.Element {
  return (
    <section aria-label={reason}>
      <h2>
        {reason}: {count(letters, 'job')}, since <Time at={oldest} />
      </h2>
      <LetterControls selection={{ ...query, reason }} what={`the ${reason} letters`} />
      <Table label={`Causes of ${reason}`} head={['Jobs', 'Cause', 'Such as']}>
        {causes.map(({ cause, count: jobs, example }) => (
          <tr key={cause}>
            <td>{grouped(jobs)}</td>
            <td class="wraps">{cause}</td>
            <td>
              <JobLink id={example} view="dead-letters" />
            </td>
          </tr>
        ))}
      </Table>
      <p class="bar">
        Newest:{' '}
        {newest.map(({ id, seq }) => (
          <JobLink key={seq} id={id} view="dead-letters" />
        ))}
      </p>
    </section>
  );
}

export function DeadLetters({ query }: { query: Query }): JSX.Element {
  const fields = [
    { name: 'where', label: 'Where', hint: "shot = 'sh010'" },
    { name: 'reason', label: 'Reason', choices: REASONS },
    { name: 'since', label: 'Since', hint: '2h' },
  ];
  return (
    <>
      <FilterForm view="dead-letters" query={query} fields={fields} />
      <Loaded from={usePoll<{ reasons: ReasonGroup[] }>(withQuery('dead-letters', query), 5000)}>
        {({ reasons }) =>
          reasons.length > 0 ? (
            reasons.map((group) => <ReasonSection key={group.reason} group={group} query={query} />)
          ) : (
            <p>No dead letters.</p>
          )
        }
      </Loaded>
    </>
  );
}

export function DeadLetter({ id }: { id: string }): JSX.Element {
  const whole = (letter: ShownLetter): JSX.Element => {
    const texts = {
      'End of stdout': letter.stdout,
      'End of stderr': letter.stderr,
      Body: letter.body ?? `base64: ${letter.bodyBase64}`,
      Headers:
        letter.rawHeaders ??
        Object.entries(letter.headers)
          .map((pair) => pair.join(': '))
          .join('\n'),
      History: letter.history.join('\n'),
    };
    return (
      <>
        <h2>
          Dead letter <JobLink id={id} />
        </h2>
        <LetterControls selection={{ ids: [id] }} what={id} />
        <Facts
          facts={{
            Reason: letter.reason,
            Detail: letter.detail,
            From: letter.from,
            Host: letter.host,
            Attempts: letter.attempts,
            Exit: letter.signal ?? letter.exitCode,
          }}
        />
        {Object.entries(texts).map(
          ([label, text]) =>
            text && (
              <>
                <h3>{label}</h3>
                <Text label={label}>{text}</Text>
              </>
            ),
        )}
      </>
    );
  };
  return <Loaded from={usePoll<ShownLetter>(pathOf('dead-letters', id), Infinity)}>{whole}</Loaded>;
}
