import { Names, type Role } from '../job/names.ts';
import type { Farm } from '../rules/farm.ts';
import { type Grant, grantsOf } from './grants.ts';

/**
 * NATS does not check a request's reply subject, so within one account any user can have the broker write anywhere.
 * Each role but the router therefore has an account of its own, which imports only what the role may use. The broker
 * then answers into that account.
 */

const quoted = (text: string): string => JSON.stringify(text);
const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
const block = (name: string, lines: string[], [open, close] = '{}'): string[] => [
  `${name} ${open}`.trim(),
  ...indented(lines),
  `${close}`,
];
const list = (name: string, items: string[]): string[] => block(`${name}:`, [...new Set(items)], '[]');

export function userNameOf({ namespace }: Names, role: Role): string {
  return `${namespace}-${typeof role === 'string' ? role : `pool-${role.pool}`}`;
}

const constantOf = (name: string): string => name.toUpperCase().replaceAll('-', '_');

export const passwordVariableOf = (user: string): string => `${constantOf(user)}_PASSWORD`;

/** Every account has `$JS.API` answered for itself, so the farm's is imported under another name, and mapped to that. */
const apiOf = ({ namespace }: Names): string => `${namespace}.api`;

function users(names: Names, role: Role, { publish, subscribe, own }: Grant): string[] {
  const name = userNameOf(names, role);
  const shared = [...(own?.among ?? []), ...(own?.asked ?? [])];
  const allowed =
    role === 'router'
      ? publish // The last is what a leaf node sends, and the account's imports limit it.
      : [...publish.map((subject) => subject.replace('$JS.API', apiOf(names))), '$JS.*.API.>'];
  const permissions = [
    ...list('publish', [...allowed, ...shared].map(quoted)),
    ...list('subscribe', [...subscribe, ...shared, `${names.inbox(role)}.>`].map(quoted)),
    ...(role === 'router' || own ? ['allow_responses: true'] : []),
  ];
  return block(
    'users:',
    block('', [
      `user: ${quoted(name)}`,
      `password: $${passwordVariableOf(name)}`,
      ...block('permissions:', permissions),
    ]),
    '[]',
  );
}

function roleAccount(names: Names, home: string, role: Role, grant: Grant): string[] {
  const api = apiOf(names);
  const viaDomain = ['STREAM.>', 'CONSUMER.>', 'DIRECT.>', 'INFO'].map((rest) => [
    `$JS.*.API.${rest}`,
    `${api}.${rest}`,
  ]);
  const mappings = [['$JS.API.>', `${api}.>`], ['$JS.*.API.$KV.>', '$KV.>'], ...viaDomain];
  const from = (subject: string): string => `{ account: ${quoted(home)}, subject: ${quoted(subject)} }`;
  const to = (subject: string): string =>
    subject.startsWith('$JS.API') ? `, to: ${quoted(subject.replace('$JS.API', api))}` : '';
  return block(quoted(userNameOf(names, role)), [
    ...users(names, role, grant),
    ...block(
      'mappings',
      mappings.map((pair) => pair.map(quoted).join(': ')),
    ),
    ...list('imports', [
      ...grant.publish.map((subject) => `{ service: ${from(subject)}${to(subject)} }`),
      ...grant.subscribe.map((subject) => `{ stream: ${from(subject)} }`),
    ]),
    ...list(
      'exports',
      (grant.own?.asked ?? []).map((subject) => `{ service: ${quoted(subject)}, accounts: [${quoted(home)}] }`),
    ),
  ]);
}

/** `home` is the account that has, or is to have, the farm's streams. */
export function permissionFiles(
  farm: Farm,
  home = constantOf(farm.namespace),
  streams = Object.keys(farm.streams),
): Record<string, string> {
  const names = new Names(farm.namespace);
  const grants = grantsOf(farm, streams);
  const roles = grants.filter(({ role }) => role !== 'router');
  const exported = (kind: 'publish' | 'subscribe'): [string, string][] => {
    const uses = roles.flatMap(({ role, grant }) =>
      grant[kind].map((subject) => ({ subject, account: quoted(userNameOf(names, role)) })),
    );
    return [...Map.groupBy(uses, ({ subject }) => subject)].map(([subject, own]) => [
      quoted(subject),
      own.map(({ account }) => account).join(', '),
    ]);
  };
  const inHome = [
    ...grants.flatMap(({ role, grant }) => (role === 'router' ? users(names, role, grant) : [])),
    ...list('exports', [
      // A pull or a batch of direct gets has many answers.
      ...exported('publish').map(
        ([subject, accounts]) =>
          `{ service: ${subject}, ${/MSG\.NEXT|DIRECT\.GET\.[^$]*$/.test(subject) ? 'response_type: stream, ' : ''}accounts: [${accounts}] }`,
      ),
      ...exported('subscribe').map(([subject, accounts]) => `{ stream: ${subject}, accounts: [${accounts}] }`),
    ]),
    ...list(
      'imports',
      roles.flatMap(({ role, grant }) =>
        (grant.own?.asked ?? []).map(
          (subject) => `{ service: { account: ${quoted(userNameOf(names, role))}, subject: ${quoted(subject)} } }`,
        ),
      ),
    ),
  ];
  const file = (where: string, lines: string[]): string =>
    [
      `# Written by \`render-router generate permissions\`. Include it in ${where}.`,
      "# Each password comes from the broker's environment, and must start with a letter.",
      ...lines,
      '',
    ].join('\n');
  return {
    'users.conf': file(`the account ${home}`, inHome),
    'accounts.conf': file(
      '`accounts { … }`',
      roles.flatMap(({ role, grant }) => roleAccount(names, home, role, grant)),
    ),
  };
}
