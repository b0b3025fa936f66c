import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { DEAD, TIER_STREAMS } from '../support/farm.ts';
import { EXACTLY_ONCE, numbered, openFarm, runningFarm, tally } from '../support/fixture.ts';
import { until } from '../support/process.ts';
import { library, librarySubmitter, libraryWorker, plainPull, poolFarm, shellWorker } from '../support/workers.ts';

test('a batch is checked at the desk, line by line, and sent as it was written', async () => {
  const { farm } = await runningFarm();
  const good = '{"id": "a", "tier": "gpu", "seed": 9223372036854775807, "fps": 24.0}';
  const { code, stdout, stderr } = await farm.cli(['submit'], `\ufeff${good}\r\n\r\n{"tier":"gpu_xl"}\r\n{oops\r\n`);
  expect([code, stdout]).toEqual([1, 'a accepted for render-print (normal)\n']);
  expect(stderr).toMatch(/stdin:3: unknown-tier: .*Known tiers: cpu, gpu, gpu-xl\.\nstdin:4: malformed/);
  await farm.routed();
  expect([(await farm.read('render-print')).map(({ body }) => body.toString()), await farm.count(DEAD)]).toEqual([
    [good],
    0,
  ]);
});

test('the same job is a duplicate, and a corrected one or --again is new', async () => {
  const { farm } = await runningFarm();
  const submit = async (frame: number, ...flags: string[]) =>
    (await farm.cli(['submit', '--json', '--tier', 'cpu', ...flags], `{"id":"a","frame":${frame}}`)).json.duplicate;
  expect([
    await submit(1),
    await submit(1),
    await submit(2),
    await submit(1, '--again'),
    await submit(1, '--priority', 'high'),
    await submit(3, '--dry-run'),
  ]).toEqual([false, true, false, false, true, undefined]);
  await farm.routed();
  expect(await farm.ids('render-thumbnails')).toEqual(['a', 'a', 'a']);
});

test('the receipt warns when nothing will start the job', async () => {
  const { farm, router } = await runningFarm();
  const frames = JSON.stringify(Array.from({ length: 40 }, (_, frame) => ({ tier: 'gpu-xl', frame })));
  expect(await farm.cli(['submit'], frames)).toMatchObject({
    code: 0,
    stderr: 'warning: accepted for render-gpu-xl: 0 workers, 40 waiting\n',
  });
  await router.stop('SIGTERM');
  expect(await farm.cli(['submit'], '{"tier":"cpu"}')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('no router answers'),
  });
});

test('--wait follows jobs to their ends, with a matching exit code', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, '[ $RENDER_JOB_ID != bad ] || exit 65');
  expect(await farm.cli(['submit', '--wait'], '{"id":"a"}\n{"id":"b"}')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('2 of 2 jobs done'),
    stderr: '',
  });
  // "a" is a duplicate of a job that ended before anyone listened.
  for (const _ of [1, 2]) {
    expect(await farm.cli(['submit', '--wait'], '{"id":"a"}\n{"id":"bad"}')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/bad failed: sh exited with 65\.\n1 of 2/),
    });
  }
});

test('waiting ends when a plain client, which sends no event, acks the job', async () => {
  const { farm } = await poolFarm();
  const submitter = await librarySubmitter(farm);
  const receipt = await submitter.submit({ frame: 1 });
  const ends = submitter.wait([receipt]);
  const job = await plainPull(farm);
  job.ack();
  expect(await ends).toMatchObject([{ id: job.headers!.get('Render-Job-Id'), outcome: 'done' }]);
});

test('waiting takes the errors of a batch, and follows a job through its replay', async () => {
  const { farm } = await poolFarm();
  await shellWorker(farm, 'grep -q mended || exit 65', '--stdin');
  const submitter = await librarySubmitter(farm);
  const receipts = await submitter.submitAll([{ id: 'a' }, { tier: 'tpu' }]);
  expect(await submitter.wait(receipts)).toMatchObject([{ outcome: 'failed' }, { outcome: 'not-submitted' }]);
  expect((await farm.cli(['dlq', 'replay', 'a', '--set', 'priorty=high'])).code).toBe(2);
  await farm.cli(['dlq', 'replay', 'a', '--set', 'scene=mended']);
  expect(await submitter.wait(receipts.slice(0, 1))).toMatchObject([{ outcome: 'done' }]);
});

test('a job that failed and was replayed at once is not called done', async () => {
  const { farm } = await poolFarm();
  await libraryWorker(farm, (job) => {
    if (!job.json<any>().scene) throw new library.PermanentError('No scene.');
  });
  const submitter = await librarySubmitter(farm);
  await submitter.wait(await submitter.submitAll([{ tier: 'cpu', id: 'other', scene: 'a' }]));
  await farm.publish({ tier: 'tpu' });
  await submitter.wait(await submitter.submitAll([{ id: 'a' }]));
  await farm.cli(['dlq', 'replay', 'a', '--set', 'scene=mended']);
  expect((await farm.why('a')).others).toMatchObject([{ state: 'dead' }]);
});

test('mistakes in a call are named', async () => {
  const { farm } = await poolFarm();
  const submitter: any = await librarySubmitter(farm);
  await expect(submitter.submit()).rejects.toThrow(library.UsageError);
  await expect(submitter.submit({}, { priorty: 'high' })).rejects.toThrow(/"priorty".*Did you mean "priority"/);
  await expect(submitter.submitAll('{}')).rejects.toThrow(/list of jobs/);
  await expect(submitter.wait(await submitter.submit({}))).rejects.toThrow(/list of receipts/);
});

test('the library refuses bad jobs, and stores the others once and in order through a broker restart', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  await expect(submitter.submit({ tier: 'tpu' })).rejects.toBeInstanceOf(library.JobRefusedError);
  await expect(submitter.submit('{"tier":"cpu"}'.padEnd(1024 * 1024 - 60))).rejects.toMatchObject({
    reason: 'too-large',
  });
  const sending = submitter.submitAll(numbered(40_000).map((id) => ({ id, tier: 'cpu' })));
  await farm.holds(3000, 'render-incoming');
  await farm.restartBroker();
  expect((await sending).filter((receipt) => receipt instanceof Error || receipt.duplicate)).toEqual([]);
  await farm.routed();
  expect(tally(await farm.ids(...TIER_STREAMS), numbered(40_000))).toEqual(EXACTLY_ONCE);
});

test('after a stall, the answer to a job that was sent twice confirms no other', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  await submitter.submit({ id: 'first', tier: 'cpu' });
  farm.server.process.signal('SIGSTOP');
  const sending = submitter.submitAll(numbered(1500).map((id) => ({ id, tier: 'cpu' })));
  // The stall is the fault under test, and outlasts the submitter's patience.
  await sleep(3000);
  farm.server.process.signal('SIGCONT');
  expect(await sending).toMatchObject(numbered(1500).map((id, index) => ({ id, seq: index + 2, duplicate: false })));
});

test('a job that the broker missed is sent again while later ones flow', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  const send = (id: string) => submitter.submit({ id, tier: 'cpu' });
  await farm.jsm.streams.update('render-incoming', { subjects: ['render.elsewhere'] });
  // Any other subscriber's answer confirms nothing.
  const heard = farm.nc.subscribe('render.incoming', { max: 1, callback: (_, message) => message.respond('{}') });
  await farm.nc.flush();
  let receipt: unknown;
  void send('missed').then((result) => (receipt = result));
  await heard.closed;
  await farm.jsm.streams.update('render-incoming', { subjects: ['render.incoming'] });
  let later = 0;
  await until('its receipt', async () => (await send(`later-${later++}`)) && receipt, 10_000);
  await farm.routed();
  expect(await farm.ids('render-thumbnails')).toContain('missed');
});

test('what an iterator gave before it threw is stored, each job with its own bytes', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  function* frames() {
    const bytes = Buffer.alloc(100);
    for (const id of numbered(300)) yield bytes.fill(JSON.stringify({ id, tier: 'cpu' }).padEnd(100));
    throw new Error('No more.');
  }
  await expect(submitter.submitAll(frames())).rejects.toThrow('No more.');
  await farm.routed();
  expect(await farm.ids('render-thumbnails')).toEqual(numbered(300));
});

test('a batch may be any iterable, and a value that is not JSON fails alone', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  function* frames() {
    const job = { tier: 'cpu', id: '' };
    for (job.id of ['a', 'b']) yield job;
    yield { tier: 'cpu', seed: 1n };
  }
  expect(await submitter.submitAll(frames())).toMatchObject([{ id: 'a' }, { id: 'b' }, expect.any(TypeError)]);
  expect(await submitter.submitAll([])).toEqual([]);
});

test('a broker that no router has set up is named as such', async () => {
  const farm = await openFarm();
  expect(await farm.cli(['submit'], '{}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Run "render-router serve" first'),
  });
});

test('close waits for the jobs under way, however often it is called', async () => {
  const { farm } = await runningFarm();
  const submitter = await librarySubmitter(farm);
  const sending = submitter.submitAll(numbered(5000).map((id) => ({ id, tier: 'cpu' })));
  await Promise.all([submitter.close(), submitter.close()]);
  expect((await sending).filter((result: unknown) => result instanceof Error)).toEqual([]);
}, 20_000);

test('the library refuses a misspelt or missing option before it connects', async () => {
  const server = (await openFarm()).url;
  const handler = () => {};
  await expect(library.createSubmitter({ server, usr: 'a' })).rejects.toThrow('Did you mean "user"?');
  await expect(library.createWorker({ server, stream: 'a', handler, concurency: 4 })).rejects.toThrow('"concurrency"?');
  await expect(library.createWorker({ server, handler })).rejects.toThrow('needs the name of a stream');
});

test('neighbouring jobs with the same problem are reported together', async () => {
  const { farm } = await runningFarm();
  const { stderr } = await farm.cli(['submit', '--tier', 'cpu', '--priority', 'urgent'], '{}\n'.repeat(5000));
  expect(stderr).toMatch(/^stdin:1-5000: invalid-field: priority must be .*\n$/);
});
