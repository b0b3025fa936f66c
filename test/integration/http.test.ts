import { expect, test } from 'vitest';
import { loginOf, passwordOf, SECURED } from '../support/access.ts';
import { DEAD } from '../support/farm.ts';
import { numbered, openFarm, runningFarm } from '../support/fixture.ts';
import { basic, callerOf } from '../support/http.ts';
import { poolFarm, shellWorker } from '../support/workers.ts';

test('it submits one job, an array or JSON Lines, and a standby answers as the lead does', async () => {
  const { farm } = await runningFarm();
  const call = await callerOf(await farm.startRouter());
  expect(await call('/api/jobs?tier=gpu&priority=high', { id: 'a/b c' })).toMatchObject({
    status: 200,
    json: [{ id: 'a/b c', stream: 'render-print', priority: 'high', duplicate: false }],
  });
  expect(await call('/api/jobs', '\ufeff{"tier":"cpu"}\r\n\r\n{"tier":"tpu"}')).toMatchObject({
    status: 422,
    json: [
      { line: 1, stream: 'render-thumbnails' },
      { line: 3, reason: 'unknown-tier' },
    ],
  });
  expect(
    (
      await call(
        '/api/jobs?tier=cpu',
        numbered(250).map((id) => ({ id, shot: 'x' })),
      )
    ).json,
  ).toHaveLength(250);
  expect((await call('/api/jobs/a%2Fb%20c')).json).toMatchObject({ id: 'a/b c', stream: 'render-print' });

  const listed: string[] = [];
  for (let cursor: string | undefined = ''; cursor !== undefined;) {
    const { json } = await call(`/api/jobs?where=shot%3D'x'${cursor && `&cursor=${cursor}`}`);
    listed.push(...json.jobs.map(({ id }) => id));
    cursor = json.next;
  }
  expect(listed).toEqual(numbered(250).toReversed());
  expect((await call('/api/jobs?group_by=stream')).json.groups).toMatchObject([{ total: 1 }, { total: 251 }]);
  expect(await farm.count(DEAD)).toBe(0);
});

test('it follows a job to its end, and a key stores it once', async () => {
  const { farm, router } = await poolFarm();
  const call = await callerOf(router);
  const submit = async () => (await call('/api/jobs', { id: 'a' }, { 'Idempotency-Key': 'monday' })).json[0];
  await submit();
  expect((await call('/api/jobs/a?wait=200ms')).json.state).toBe('waiting');
  const waiting = call('/api/jobs/a?wait=1m');
  await shellWorker(farm, 'echo hello');
  expect((await waiting).json.state).toBe('done');
  expect((await call('/api/jobs/a/logs')).json.text).toBe('hello\n');
  await expect.poll(submit).toMatchObject({ duplicate: true, state: 'done' });
});

test('an error names its field, and what is too large is refused', async () => {
  const { farm, router } = await poolFarm();
  const call = await callerOf(router);
  await farm.submit([{ id: 'a', shot: 'x' }]);
  const mistakes: [path: string, body: unknown, status: number, field?: string][] = [
    ['/api/jobs?limit=0', undefined, 400, 'limit'],
    ['/api/jobs?stat=done', undefined, 400, 'stat'],
    ['/api/jobs?state=finished', undefined, 400, 'state'],
    ['/api/jobs?where=shott%3D1', undefined, 400, 'where'],
    ['/api/jobs?group_by=shott', undefined, 400, 'group_by'],
    ['/api/jobs/a?wait=30', undefined, 400, 'wait'],
    ['/api/jobs/cancel', { all: true, wher: 'x' }, 400, 'wher'],
    ['/api/jobs/cancel', { all: true, dry_run: 'true' }, 400, 'dry_run'],
    ['/api/jobs/cancel?dry_run=true', { all: true }, 400, 'dry_run'],
    ['/api/jobs/priority', { all: true, to: 'urgent' }, 400, 'to'],
    ['/api/jobs/cancel', {}, 400],
    ['/api/jobs/cancel', '{', 400],
    ['/api/jobs', '', 400],
    ['/api/jobs', '['.repeat(1e6), 400],
    ['/api/jobs', '{}\n'.repeat(50_001), 413],
    ['/api/jobs/nobody', undefined, 404],
    ['/api/streams/a.b/pause', {}, 404],
  ];
  for (const [path, body, status, field] of mistakes) {
    const { json, ...answer } = await call(path, body);
    expect([answer.status, json.field, typeof json.error], path).toEqual([status, field, 'string']);
  }
  expect((await call('/api/jobs', '{}', { 'content-length': '17000000' })).status).toBe(413);
  expect([await farm.stateOf('a'), await farm.count('render-incoming')]).toEqual(['waiting', 1]);
});

test("another site's page reads and changes nothing, while probes by a service's name work", async () => {
  const farm = await openFarm();
  const call = await callerOf(await farm.startRouter('--http-name', 'farm.studio.example'));
  const statusOf = async (path: string, headers: Record<string, string>, body?: object) =>
    (await call(path, body, headers)).status;
  const browser = { 'user-agent': 'Mozilla/5.0', 'accept-language': 'en' };

  for (const path of ['/', '/api/status', '/api/jobs', '/metrics', '/readyz'])
    expect(await statusOf(path, { host: 'evil.example:9464', ...browser }), path).toBe(403);
  expect(await statusOf('/api/status', { host: 'evil.example' })).toBe(403);
  for (const host of [
    'router-1:9464',
    'render-router.render:9464',
    'render-router.render.svc.cluster.local',
    '10.0.0.7',
  ])
    for (const path of ['/metrics', '/healthz', '/readyz']) expect(await statusOf(path, { host }), host).toBe(200);
  expect(await statusOf('/api/status', { host: 'Farm.Studio.example', ...browser })).toBe(200);

  const foreign: Record<string, string>[] = [
    { origin: 'http://evil.example' },
    { origin: 'null' },
    { origin: 'http://127.0.0.1:1' },
    { 'sec-fetch-site': 'same-site' },
    { host: 'farm.studio.example' },
    { 'x-forwarded-for': '10.0.0.7' },
  ];
  for (const headers of foreign)
    expect(await statusOf('/api/jobs?tier=cpu', headers, {}), JSON.stringify(headers)).toBe(403);
  expect(await farm.count('render-incoming')).toBe(0);
});

test(
  'each generated user gets on every path what the broker gives it on the command line',
  { timeout: 180_000 },
  async () => {
    const farm = await openFarm({ config: SECURED, client: { user: 'test', pass: 'test' } });
    const router = await farm.startRouter(
      '--server',
      farm.url.replace('//', `//render-router:${passwordOf('render-router')}@`),
    );
    await farm.publish({ id: 'dead', tier: 'tpu' });
    farm.spawn('work', 'render-thumbnails', ...loginOf('pool-render-thumbnails'), '--', 'echo', 'private');
    await farm.cli(['submit', '--wait', ...loginOf('submitter')], '{"id":"a","tier":"cpu"}');

    const [readers, changers] = [['operator', 'viewer'], ['operator']];
    const paths: [path: string, body: object | undefined, command: string, allowed: string[]][] = [
      ['jobs', { tier: 'gpu' }, 'submit', ['submitter']],
      ['jobs', undefined, 'jobs', readers],
      ['jobs/a', undefined, 'why a', [...readers, 'submitter']],
      ['jobs/a/logs', undefined, 'logs a', readers],
      ...['cancel', 'hold', 'release', 'retry'].map((action): any => [
        `jobs/${action}`,
        { state: 'lost' },
        `${action} --state lost`,
        changers,
      ]),
      ['jobs/priority', { state: 'lost', to: 'low' }, 'priority low --state lost', changers],
      ...['pause', 'resume', 'reroute'].map((action): any => [
        `streams/render-print/${action}`,
        {},
        `${action} render-print`,
        changers,
      ]),
      ['workers', undefined, 'workers', readers],
      ...['drain', 'undrain'].map((action): any => [`workers/node/${action}`, {}, `${action} node`, changers]),
      ['dead-letters', undefined, 'dlq list', readers],
      ['dead-letters/dead', undefined, 'dlq show dead', readers],
      ['dead-letters/replay', { all: true }, 'dlq replay --all --json', changers],
      ['rules', undefined, 'rules log', [...readers, 'submitter']],
      ['rules/1', undefined, 'rules show 1', [...readers, 'submitter']],
      ['dead-letters/purge', { all: true }, 'dlq purge --all --yes', changers],
    ];
    const open = await callerOf(router);
    const described = Object.values<object>((await open('/api/openapi.json')).json.paths).flatMap(Object.keys);
    expect(described).toHaveLength(paths.length + ['me'].length);

    for (const role of ['viewer', 'submitter', 'pool-render-print', 'router', 'operator']) {
      const call = await callerOf(router, basic(`render-${role}`));
      for (const [path, body, command, allowed] of paths) {
        await farm.routed();
        const { status, json } = await call(`/api/${path}`, body);
        const { output } = await farm.cli([...command.split(' '), ...loginOf(role)], '{"tier":"gpu"}');
        const may = allowed.includes(role);
        expect([status, !output.includes('refuses this user')], `${role} ${path} ${json.error}`).toEqual([
          may ? 200 : 403,
          may,
        ]);
        if (role === 'submitter') expect(JSON.stringify(json) + output).not.toContain('private');
      }
    }
    for (const login of [{}, basic('render-operator', 'wrong-secret'), { authorization: 'Bearer wrong-secret' }])
      for (const [path, body] of paths) expect((await open(`/api/${path}`, body, login)).status, path).toBe(401);
    expect((await open('/api/me', undefined, basic('render-viewer'))).json).toEqual({
      user: 'render-viewer',
      mayRead: true,
      mayChange: false,
    });
    expect((await open('/api/status')).status).toBe(200);
    expect(router.output).not.toMatch(/s3cret|wrong-secret/);
  },
);

test("a broker's token is taken, until it is changed", async () => {
  const farm = await openFarm({ config: 'authorization { token: first }', client: { token: 'first' } });
  const call = await callerOf(await farm.startRouter('--token', 'first'), {
    authorization: 'Bearer first',
    host: 'router-1',
  });
  expect((await call('/api/workers')).status).toBe(200);
  farm.server.config = 'authorization { token: second }';
  await farm.server.restart();
  await expect.poll(async () => (await call('/api/workers')).status).toBe(401);
});

test('a broker with a default user counts as having no logins', async () => {
  const { router } = await runningFarm({
    config: 'accounts { FARM { jetstream: enabled, users: [{ user: u, password: p }] } }\nno_auth_user: u',
  });
  const call = await callerOf(router);
  const afar = [{}, { authorization: 'Bearer made-up' }].map((login) =>
    call('/api/workers', undefined, { host: 'router-1', ...login }),
  );
  expect([
    (await call('/api/workers')).status,
    ...(await Promise.all(afar)).map(({ status }) => status === 200),
  ]).toEqual([200, false, false]);
});

test("a senseless selection leaves the index alone, and the open status has no job's failure", async () => {
  const { farm, router } = await poolFarm();
  await farm.submit([{ n: 1 }]);
  const answer = await farm.nc.request('render.ask.jobs', '{"filter":{"where":5}}', { timeout: 10_000 });
  expect(answer.json()).toMatchObject({ isMisuse: true });
  expect((await farm.cli(['jobs', '--where', Array(1500).fill('n>0').join(' AND ')])).code).toBe(0);
  expect(router.output).not.toContain('is rebuilt');

  const sick = () => farm.nc.publish('render.workers.pool', '{"id":"w","host":"node-1","sick":"private"}');
  await expect.poll(() => (sick(), farm.alarms())).toContain('sick-worker');
  sick();
  expect((await router.get('/api/status')).text).toMatch(/^(?!.*private).*sick-worker/);
});
