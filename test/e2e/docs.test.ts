import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { saveScene } from '../support/blender.ts';
import { DEAD, SHIPPED_ROUTES, type TestFarm } from '../support/farm.ts';
import { runningFarm } from '../support/fixture.ts';
import { blocks, PAGES } from '../support/pages.ts';
import { CLI, Process, run } from '../support/process.ts';
import { check } from '../support/rules.ts';
import { tool } from '../support/tools.ts';

/** The farm's folder as a project that has the package installed. */
function asProject(farm: TestFarm, http = '') {
  mkdirSync(farm.path('node_modules/.bin'), { recursive: true });
  symlinkSync(resolve('.'), farm.path('node_modules/render-router'));
  symlinkSync(CLI, farm.path('node_modules/.bin/render-router'));
  const env = {
    NATS_URL: farm.url,
    RENDER_URL: http,
    PATH: `${farm.path('node_modules/.bin')}:${process.env.PATH}`,
    PYTHONPATH: resolve('examples'),
    PYTHONDONTWRITEBYTECODE: '1',
  };
  return { cwd: farm.directory, env };
}

test.each(blocks('yaml routes'))('a routes file in %s passes its own tests', (_, code) => {
  expect(check(code)).toMatchObject({ problems: [], tests: 3 });
});

const RUNNERS = {
  sh: ['sh', '-ec'],
  js: [process.execPath, '--input-type=module', '-e'],
  python: [tool('python3'), '-c'],
};

for (const [language, [program, ...flags]] of Object.entries(RUNNERS)) {
  test.skipIf(!program).each(blocks(`${language} tested`))(
    `the ${language} example in %s routes its jobs`,
    async (_, code) => {
      const { farm, router } = await runningFarm();
      const result = await run(program, [...flags, code], asProject(farm, await router.http()));
      expect(result.code, result.output).toBe(0);
      await farm.routed();
      expect([(await farm.count('render-incoming')) > 0, await farm.count(DEAD)]).toEqual([true, 0]);
    },
  );
}

test("the wrangler's tasks run as written", async () => {
  const { farm } = await runningFarm();
  const script = ["trap 'kill $!' EXIT", ...blocks('sh day').map(([, code]) => code)].join('\n');
  const result = await run('sh', ['-ec', script], asProject(farm));
  expect(result.code, result.output).toBe(0);
  expect(result.stdout).toMatch(
    /4 of 4 jobs held[^]*4 of 4 jobs done[^]*2 of 2 jobs cancelled[^]*1 of 1 job sent again/,
  );
});

test.skipIf(!tool('ffmpeg'))('the ffmpeg worker makes a thumbnail', async () => {
  const { farm } = await runningFarm();
  const project = asProject(farm);
  await run('ffmpeg', ['-f', 'lavfi', '-i', 'testsrc=duration=1', 'my clip.avi'], project);
  farm.own(new Process('sh', ['-c', `exec ${blocks('sh ffmpeg')[0][1]}`], project));
  expect(
    (await farm.cli(['submit', '--wait'], '{"tier":"cpu","input":"my clip.avi","width":64,"output":"thumb.png"}')).code,
  ).toBe(0);
  expect(readFileSync(farm.path('thumb.png')).readUInt32BE(16)).toBe(64);
});

test.skipIf(!tool('ffmpeg'))('ffmpeg does not read its job as key presses', async () => {
  const { farm } = await runningFarm();
  const project = asProject(farm);
  farm.spawn(
    ...'work render-thumbnails -- ffmpeg -v error -re -f lavfi -i testsrc=d=3:s=32x32:r=10 out%d.png'.split(' '),
  );
  await farm.cli(['submit', '--wait'], '{"q":1,"tier":"cpu"}');
  expect(readdirSync(project.cwd).filter((file) => file.endsWith('.png'))).toHaveLength(30);
});

test.skipIf(!tool('blender'))('the Blender worker gives an image, or says why not', { timeout: 180_000 }, async () => {
  const { farm } = await runningFarm({
    routes: SHIPPED_ROUTES.replace('  render-print:\n', '  render-print:\n    attempts: 1\n'),
  });
  const project = asProject(farm);
  await saveScene(farm.path('a.blend'));
  farm.own(new Process('sh', ['-c', `exec ${blocks('sh blender')[0][1]}`], project));
  const render = async (scene: string, output: string) =>
    (
      await farm.cli(
        ['submit', '--wait', '--json'],
        `{"id":"a","tier":"gpu","scene":"${scene}","frame":3.0,"output":"${output}"}`,
      )
    ).json;
  expect(await render('a.blend', farm.path('out/a.'))).toMatchObject({ outcome: 'done' });
  expect(readFileSync(farm.path('out/a.0003.png')).readUInt32BE(16)).toBe(16);
  expect((await render('a.blend', '/proc/none/a.')).outcome).toBe('attempts-exhausted');
  expect((await render('gone.blend', farm.path('b.'))).outcome).toBe('attempts-exhausted');
  expect((await farm.cli(['dlq', 'show', 'a'])).stdout).toMatch(/Error: Cannot read file/);
});

test.skipIf(!tool('blender'))(
  "the add-on submits the open file's frames from Blender",
  { timeout: 180_000 },
  async () => {
    const { farm, router } = await runningFarm();
    const project = asProject(farm, await router.http());
    await saveScene(farm.path('sh010.blend'));
    cpSync('examples', farm.path('scripts/addons'), { recursive: true });
    const submit = (tier: string) =>
      run(
        'blender',
        [
          '-b',
          farm.path('sh010.blend'),
          '--addons',
          'render_router_blender',
          '--python-exit-code',
          '1',
          '--python-expr',
          `import bpy; bpy.ops.render.submit_to_farm(tier="${tier}")`,
        ],
        { ...project, env: { ...project.env, PYTHONPATH: '', BLENDER_USER_SCRIPTS: farm.path('scripts') } },
      );

    expect(await submit('gpuu')).toMatchObject({
      code: 1,
      output: expect.stringContaining('3 of 3 jobs not accepted'),
    });
    expect(await submit('gpu')).toMatchObject({
      code: 0,
      output: expect.stringContaining('Submitted 3 frames. accepted for render-print: 0 workers'),
    });
    await farm.routed();
    expect((await farm.read('render-print')).map(({ body }) => JSON.parse(body.toString()))).toMatchObject(
      [1, 2, 3].map((frame) => ({ id: `sh010-${frame}`, frame, scene: farm.path('sh010.blend') })),
    );
  },
);

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const broken = [...readFileSync(page, 'utf8').matchAll(/\]\(([^)#:]*)(?:#([^)]+))?\)/g)].filter(
    ([, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      const headings = () =>
        readFileSync(target, 'utf8')
          .match(/^#+ .*/gm)!
          .map((line) => line.replace(/^#+ /, '').toLowerCase().replaceAll(' ', '-'));
      return !existsSync(target) || (anchor && !headings().includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
