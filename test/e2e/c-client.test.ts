import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { DEAD } from '../support/farm.ts';
import { Process, run } from '../support/process.ts';
import { required, tool } from '../support/tools.ts';
import { poolFarm } from '../support/workers.ts';

const hasLibnats = tool('cc') && required('libnats-dev', existsSync('/usr/include/nats/nats.h'));

test.skipIf(!hasLibnats)('a submitter and a worker in C use the farm through the wire contract alone', async () => {
  const { farm } = await poolFarm('lease: 1s');
  const env = { NATS_URL: farm.url };
  for (const name of ['submit', 'worker']) {
    expect(
      await run('cc', ['-Wall', '-Werror', `examples/c/${name}.c`, '-lnats', '-o', farm.path(name)]),
    ).toMatchObject({ code: 0, stderr: '' });
  }
  const submit = async (job: object, id: string) =>
    (await run(farm.path('submit'), [JSON.stringify(job), id], { env })).stdout;
  expect(await submit({ scene: 'a', seconds: 3 }, 'long')).toBe('accepted\n');
  expect(await submit({ scene: 'a', seconds: 3 }, 'long')).toBe('duplicate\n');
  await submit({ priority: 'high' }, 'broken');
  await farm.routed();

  const worker = farm.own(new Process(farm.path('worker'), ['pool'], { env }));
  await expect.poll(async () => (await farm.status()).streams[0]).toMatchObject({ hosts: ['c-example'], running: 1 });
  await farm.drained('pool');
  expect(worker.stdout).toBe('start broken\nstart long\n');
  expect((await farm.read(DEAD)).map(({ id, headers }) => [id, headers.get('Render-Detail')])).toEqual([
    ['broken', 'The job names no scene.'],
  ]);
  expect((await farm.jsm.consumers.info('pool', 'normal')).delivered.consumer_seq).toBe(1);
});
