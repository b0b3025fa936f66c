import { execFile } from 'node:child_process';
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** The first Debian release with a new enough nats-server. */
const SUITE = 'forky';
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

async function configuredMirror(): Promise<string> {
  const { stdout } = await run('apt-get', [
    'indextargets',
    '--no-release-info',
    '--format',
    '$(COMPONENT) $(RELEASE) $(REPO_URI)',
  ]);
  const mirror =
    /^main \S+-updates (\S*debian\S*)$/m.exec(stdout) ?? /^main [a-z]+ (\S+\/debian(?:\.list)?\/)$/m.exec(stdout);
  if (!mirror?.[1]) throw new Error('apt has no Debian mirror');
  return mirror[1];
}

/** Unpacks packages under `work`/root with a private apt state: no root, and no change to the system. apt checks signatures. */
export async function unpackDebianPackages(packages: string[], work: string): Promise<string> {
  const sources = join(work, 'sources.list');
  await mkdir(join(work, 'lists', 'partial'), { recursive: true });
  await writeFile(sources, `deb [signed-by=${KEYRING}] ${await configuredMirror()} ${SUITE} main\n`);
  const settings = {
    'Dir::Etc::SourceList': sources,
    'Dir::Etc::SourceParts': '-',
    'Dir::State::Lists': join(work, 'lists'),
    'Dir::State::status': '/dev/null',
    'Dir::Cache': work,
    'Acquire::Languages': 'none',
    'APT::Sandbox::User': userInfo().username,
  };
  // The system's update hooks act on the system's own cache.
  const withoutHooks = join(work, 'apt.conf');
  await writeFile(
    withoutHooks,
    '#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n',
  );
  const options = [
    '-qq',
    '-c',
    withoutHooks,
    ...Object.entries(settings).flatMap(([key, value]) => ['-o', `${key}=${value}`]),
  ];
  await run('apt-get', [...options, 'update'], { cwd: work, timeout: 300_000 });
  await run('apt-get', [...options, 'download', ...packages], { cwd: work, timeout: 300_000 });
  const root = join(work, 'root');
  for (const file of await readdir(work))
    if (file.endsWith('.deb')) await run('dpkg-deb', ['-x', join(work, file), root]);
  return root;
}
