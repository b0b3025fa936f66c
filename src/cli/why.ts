import { type Story, type Whereabouts, why } from '../operations/why.ts';
import { count } from '../text/text.ts';
import { brokerCommand } from './options.ts';
import { answer } from './output.ts';
import { withBroker } from './with-broker.ts';

function headline({ state, stream, priority, host, attempt, reason }: Whereabouts): string {
  if (state === 'not-routed') return `not yet routed${stream ? `, and bound for ${stream}` : ''}`;
  if (state === 'dead') return `dead${reason ? ` (${reason})` : ''}${stream ? `, from ${stream}` : ''}`;
  if (state === 'lost') return `lost${stream ? ` from ${stream}` : ''}`;
  const where = stream ? ` in ${stream}${priority ? ` (${priority})` : ''}` : '';
  return `${state}${where}${state === 'running' && host ? ` on ${host}, attempt ${attempt}` : ''}`;
}

function describe(job: Story): string {
  const { id, acceptedAt, route, revision, ahead, waitingFor, detail, history = [], others } = job;
  const lines = [
    detail,
    job.state === 'running' && job.progress !== undefined && `${Math.floor(job.progress * 100)}% done.`,
    job.result !== undefined && `Its result: ${JSON.stringify(job.result)}`,
    waitingFor && `It is waiting for ${waitingFor}.`,
    ahead !== undefined && `${count(ahead, 'job')} ahead of it.`,
    acceptedAt &&
      `Accepted at ${acceptedAt}${route ? `, route "${route}"` : ''}${revision ? `, revision ${revision}` : ''}.`,
    ...history,
    ...others.map((other) => `An earlier job with this id, accepted at ${other.acceptedAt}, is ${headline(other)}.`),
  ];
  return [`${id} is ${headline(job)}.`, ...lines.filter(Boolean).map((line) => `  ${line}`)].join('\n');
}

export const command = brokerCommand('why', 'say where one job is, and what it is waiting for')
  .argument('<id>')
  .action((id, options) =>
    withBroker(options, 'operator', async (broker) => {
      const job = await why(broker, id);
      answer(options, job, () => describe(job), job.state !== 'unknown');
    }),
  );
