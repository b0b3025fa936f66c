import { expect, onTestFinished, test } from 'vitest';
import { RouterProcess } from '../support/farm.ts';
import { openFarm } from '../support/fixture.ts';
import { run } from '../support/process.ts';

/** A local image with Node, in buildah's store. `.ci/run` makes one. */
const BASE = process.env.RENDER_ROUTER_TEST_BASE_IMAGE;

test.skipIf(!BASE)(
  'the image routes a job as an unprivileged user, is healthy, and stops on SIGTERM',
  { timeout: 600_000 },
  async () => {
    const buildah = async (...args: string[]) => {
      const result = await run('buildah', args);
      expect(result.code, result.output).toBe(0);
      return result;
    };
    const image = `localhost/render-router-test-${process.pid}`;
    onTestFinished(async () => {
      await run('buildah', ['rmi', '--force', image]);
    }, 120_000);
    await buildah(
      'bud',
      '--isolation=chroot',
      '--pull-never',
      '--format=docker',
      `--build-arg=BASE=${BASE}`,
      `--tag=${image}`,
      '.',
    );
    const { config } = (await buildah('inspect', '--type=image', image)).json.Docker;
    expect(config.User).toBe('10001:10001');

    const container = (await buildah('from', '--pull-never', image)).stdout.trim();
    const root = (await buildah('mount', container)).stdout.trim();
    const inside = (...command: string[]) => [
      `--userspec=${config.User}`,
      root,
      'env',
      '-i',
      '-C',
      config.WorkingDir,
      ...config.Env,
      ...command,
    ];
    expect(
      (await run('chroot', inside('find', '/app', '/etc/render-router', '-writable', '!', '-type', 'l'))).output,
    ).toBe('');

    const farm = await openFarm();
    const router = farm.own(
      new RouterProcess(
        'chroot',
        inside(`NATS_URL=${farm.url}`, ...config.Entrypoint, 'serve', '--http', '127.0.0.1:9464'),
      ),
    );
    await router.ready();
    await farm.publish({ tier: 'gpu' });
    await farm.holds(1, 'render-print');
    const health = async () => (await run('chroot', inside(...config.Healthcheck.Test.slice(1)))).code;
    expect([await health(), await router.stop('SIGTERM'), await health()]).toEqual([0, 0, 1]);
  },
);
