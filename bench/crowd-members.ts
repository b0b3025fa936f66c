// crowd-members.ts URL WORKERS WAITERS. The waiters are real. The workers are stand-ins that send what an idle worker of
// so large a pool sends: a thousand real ones would themselves take the two cores that are being measured.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import { library } from './library.ts';

const [server, workers, waiters] = process.argv.slice(2);

const nc = await connect({ servers: server });
const ask = (subject: string, question: object) =>
  void nc.request(subject, JSON.stringify(question), { timeout: 10_000 }).catch(() => {});
async function standIn(index: number) {
  await sleep((index % 20) * 50);
  for (let second = index; ; second++, await sleep(1000)) {
    nc.publish(
      'render.workers.idle',
      JSON.stringify({
        id: `w${index}`,
        host: `node-${index}`,
        slots: 1,
        jobs: [],
        capacity: 1,
        takesOffers: true,
        done: 0,
        failed: 0,
      }),
    );
    if (second % 20 !== 0) continue;
    for (const key of ['head', 'layout', 'drained'])
      ask('$JS.API.STREAM.MSG.GET.KV_render-state', { last_by_subj: `$KV.render-state.${key}` });
    ask('render.ask.peers', { stream: 'idle' });
  }
}
for (let index = 0; index < Number(workers); index++) void standIn(index);

const submitter = await library.createSubmitter({ server });
for (const receipt of await submitter.submitAll(
  Array.from({ length: Number(waiters) }, (_, frame) => ({ tier: 'unserved', frame })),
))
  void submitter.wait([receipt]);
console.log('ready');
