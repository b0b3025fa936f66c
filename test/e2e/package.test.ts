import { cpSync, existsSync, globSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { RouterProcess } from '../support/farm.ts';
import { scratchDirectory } from '../support/fixture.ts';
import { run } from '../support/process.ts';

async function succeeding(cwd: string, program: string, ...args: string[]) {
  const result = await run(program, args, { cwd });
  expect(result.code, result.output).toBe(0);
  return result;
}

/** The working tree as a repository of its own, with nothing installed or built. */
async function freshClone() {
  const clone = scratchDirectory();
  const { stdout } = await succeeding('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of stdout.split('\0').filter(existsSync)) cpSync(file, join(clone, file));
  await succeeding(
    clone,
    'sh',
    '-c',
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test',
  );
  return clone;
}

const EMBEDDED = ['--port', '0', '--http', '127.0.0.1:0'];

async function serving(cwd: string, program: string, ...args: string[]) {
  const router = new RouterProcess(program, args, { cwd });
  onTestFinished(async () => {
    await router.stop('SIGTERM');
  });
  return { router, server: (await router.printed(/"server":"([^"]+)"/, 180_000))[1] };
}

test('`npm start` works in a fresh clone, and stops on SIGTERM', { timeout: 240_000 }, async () => {
  const clone = await freshClone();
  const { router, server } = await serving(clone, 'npm', 'start', '--', ...EMBEDDED);
  const submitted = await run('npx', ['render-router', 'submit', '--server', server], {
    cwd: clone,
    input: '{"id":"a","tier":"gpu"}',
  });
  expect(submitted.stdout).toBe('a accepted for render-print (normal)\n');
  expect(await router.stop('SIGTERM')).toBe(0);
  await router.printed(/Stopped/);
});

const PROGRAM = `import { createSubmitter, createWorker, type Job } from 'render-router';
const server = process.argv[2];
const worker = await createWorker({ server, stream: 'render-thumbnails', handler: (job: Job) => job.json<{ frame: number }>().frame });
const submitter = await createSubmitter({ server });
// @ts-expect-error A receipt's types are real.
const wrong: number = (await submitter.check({ tier: 'cpu' })).stream;
console.log((await submitter.wait([await submitter.submit({ tier: 'cpu', frame: 1 })]))[0]?.outcome);
await Promise.all([worker.close(), submitter.close()]);`;

const SOURCES: Record<string, (clone: string) => Promise<string>> = {
  'a git URL': async (clone) => `git+file://${clone}`,
  async 'npm pack'(clone) {
    await succeeding(clone, 'npm', 'pack');
    return join(
      clone,
      readdirSync(clone).find((file) => file.endsWith('.tgz'))!,
    );
  },
};

test.each(Object.keys(SOURCES))(
  'installed from %s, the CLI and the typed library route a job',
  { timeout: 300_000 },
  async (source) => {
    const project = join(scratchDirectory(), 'project');
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{"type":"module"}');
    await succeeding(project, 'npm', 'install', await SOURCES[source](await freshClone()));
    const bin = join(project, 'node_modules/.bin/render-router');
    await succeeding(project, bin, 'init');
    const { router, server } = await serving(project, bin, 'serve', '--embedded', ...EMBEDDED);
    expect((await router.get('/page.js')).status).toBe(200);

    const installed = join(project, 'node_modules/render-router');
    await succeeding(project, join(installed, 'deploy/compose/prepare'));
    const copied = [...readFileSync(join(installed, 'Dockerfile'), 'utf8').matchAll(/^COPY ([^-].*) \S+$/gm)].flatMap(
      ([, paths]) => paths.split(' '),
    );
    expect(
      [...copied, 'deploy/compose/config/routes.yaml'].filter(
        (path) => globSync(path, { cwd: installed }).length === 0,
      ),
    ).toEqual([]);

    writeFileSync(join(project, 'main.ts'), PROGRAM);
    const typesOfNode = ['--types', 'node', '--typeRoots', resolve('node_modules/@types')];
    await succeeding(
      project,
      resolve('node_modules/.bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      ...typesOfNode,
      'main.ts',
    );
    expect((await succeeding(project, process.execPath, 'main.js', server)).stdout).toBe('done\n');
  },
);

test('the library loads no HTTP, metrics or dashboard code', () => {
  const files = readdirSync('dist').filter((file) => file.endsWith('.js'));
  const imports = files.flatMap((file) =>
    [...readFileSync(join('dist', file), 'utf8').matchAll(/(?:from |import\()"([^."][^"]*)"/g)].map(([, name]) => name),
  );
  const packages = [...new Set(imports)].filter((name) => !name.startsWith('node:') || name.includes('http')).sort();
  expect(packages).toEqual([
    '@nats-io/jetstream',
    '@nats-io/transport-node',
    'fastest-levenshtein',
    'json-logic-js',
    'p-map',
    'parse-duration',
  ]);
});

test.each(['dist/cli.cjs', 'scripts/setup.js'])('%s gives an older Node one line', async (file) => {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions, 'node', { value: '24.1.0' })`;
  expect(await run(process.execPath, ['--import', pretend, file])).toMatchObject({
    code: 1,
    output: 'render-router needs Node 26 or later, and this is Node 24.1.0.\n',
  });
});
