import { setTimeout } from 'node:timers/promises';
import { type Broker, connectBroker } from '../farm/broker.ts';
import { readStatus } from '../observe/read-status.ts';
import type { AlarmName } from '../observe/status.ts';
import { replayDeadLetters } from '../operations/dead-letters/replay.ts';
import { openLetters } from '../operations/dead-letters/select.ts';
import { createSubmitter, type Submitter } from '../submit/submitter.ts';
import { sleep } from '../system/async.ts';
import type { Job } from '../work/job.ts';
import { createWorker, type Worker } from '../work/worker.ts';

/** The story, one method a scene. Only the rendering is simulated. */
class Play {
  readonly workers: Worker[] = [];
  thumbnailsDone = 0;
  private readonly farm: { server: string; namespace: string };
  private readonly broker: Broker;
  private readonly submitter: Submitter;
  private readonly signal: AbortSignal;
  private readonly say: (line: string) => void;

  constructor(
    farm: { server: string; namespace: string },
    broker: Broker,
    submitter: Submitter,
    signal: AbortSignal,
    say: (line: string) => void,
  ) {
    this.farm = farm;
    this.broker = broker;
    this.submitter = submitter;
    this.signal = signal;
    this.say = say;
  }

  async thumbnails(until: AbortSignal): Promise<void> {
    await this.hire('render-thumbnails', 4, 350, () => this.thumbnailsDone++);
    for (let wave = 0; !until.aborted; wave++) {
      const jobs = Array.from({ length: 4 + ((wave * 7) % 11) }, (_, index) => ({
        id: `thumb-${wave}-${index}`,
        tier: 'cpu',
        shot: 'thumbnails',
      }));
      await this.submitter.submitAll(jobs);
      await sleep(1000, until);
    }
  }

  async urgentFrame(): Promise<void> {
    const { submitter, signal, say } = this;
    say('Sixteen print frames arrive. They are slow, and two cards take them in turn.');
    const frames = Array.from({ length: 16 }, (_, frame) => ({
      id: `poster-${frame}`,
      shot: 'poster',
      tier: 'gpu',
      vram_gb: 40,
    }));
    await submitter.submitAll(frames);
    await this.hire('render-print', 2, 4500);
    await this.pause(5000);
    say(`Meanwhile ${this.thumbnailsDone} thumbnails have gone past them, on their own workers.`);
    const receipt = await submitter.submit({ id: 'cover', tier: 'gpu', priority: 'high' });
    say(`An urgent cover joins ${(receipt.waiting ?? 1) - 1} waiting frames.`);
    await submitter.wait([receipt], { signal });
    const print = (await readStatus(this.broker)).streams.find(({ name }) => name === 'render-print');
    say(`The cover overtook them and is done, with ${print?.waiting} still waiting.`);
  }

  async mistypedTier(): Promise<void> {
    const { broker, say } = this;
    say('A script publishes a job with the tier "gpuu".');
    await broker.js.publish(broker.names.submit, JSON.stringify({ id: 'banner', tier: 'gpuu' }));
    await this.untilAlarm('dead-letters', true);
    await this.pause(3000);
    say('The operator runs: render-router dlq replay --reason unknown-tier --set tier=gpu');
    const letters = await openLetters(broker, { reason: 'unknown-tier' });
    const { destinations } = await replayDeadLetters(broker, letters, { set: [['tier', 'gpu']] });
    say(`It is replayed to ${Object.keys(destinations).join()}.`);
    await this.untilAlarm('dead-letters', false);
  }

  async fortyFrames(): Promise<void> {
    const { submitter, signal, say } = this;
    const frames = Array.from({ length: 40 }, (_, frame) => ({
      id: `billboard-${frame}`,
      shot: 'billboard',
      tier: 'gpu-xl',
      vram_gb: 72,
    }));
    const receipts = await Promise.all(frames.map((frame) => submitter.submit(frame)));
    say(`Forty billboard frames arrive, and their machines have not. The receipt warns: ${receipts.at(-1)?.warning}`);
    await this.untilAlarm('no-workers', true);
    await this.pause(6000);
    say('A machine with four 80 GB cards joins.');
    await this.hire('render-gpu-xl', 4, 700);
    await this.untilAlarm('no-workers', false);
    await submitter.wait(receipts, { signal });
    say('All forty are done.');
  }

  private async hire(stream: string, concurrency: number, renderMs: number, onDone?: () => void): Promise<void> {
    const handler = async (job: Job): Promise<void> => {
      for (let tile = 1; tile <= 5; tile++) {
        await setTimeout(renderMs / 5, undefined, { signal: job.signal });
        job.log(`Rendered tile ${tile} of 5`);
        job.progress(tile / 5);
      }
      onDone?.();
    };
    const host = `node-${this.workers.length + 1}`;
    this.workers.push(await createWorker({ ...this.farm, stream, host, concurrency, has: { vram_gb: 80 }, handler }));
  }

  private pause(ms: number): Promise<void> {
    return setTimeout(ms, undefined, { signal: this.signal });
  }

  private async untilAlarm(name: AlarmName, firing: boolean): Promise<void> {
    while ((await readStatus(this.broker)).alarms.some(({ alarm }) => alarm === name) !== firing) await this.pause(250);
  }
}

export async function play(server: string, signal: AbortSignal, say: (line: string) => void): Promise<void> {
  const farm = { server, namespace: 'render' };
  const [broker, submitter] = await Promise.all([connectBroker(farm, 'operator'), createSubmitter(farm)]);
  const story = new Play(farm, broker, submitter, signal, say);
  const curtain = new AbortController();
  const thumbnails = story.thumbnails(curtain.signal);
  try {
    await story.urgentFrame();
    await story.mistypedTier();
    await story.fortyFrames();
    say(`That is the demo: ${story.thumbnailsDone} thumbnails never waited for a render.`);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    curtain.abort();
    await thumbnails;
    await Promise.all([
      ...story.workers.map((worker) => worker.close({ handBack: true })),
      submitter.close(),
      broker.close(),
    ]);
  }
}
