import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { permissionFiles, userNameOf } from '../generate/permissions.ts';
import { Names, type Role } from '../job/names.ts';
import type { Farm } from '../rules/farm.ts';
import { writePrivately } from '../system/private-file.ts';

const ACCOUNT = 'RENDER';

/** The users of an embedded broker that listens beyond loopback, kept in private files beside its data. */
export class Logins {
  readonly folder: string;
  private readonly names: Names;
  private readonly file: string;
  /** A stream that has left routes.yaml may still have jobs, so its pool keeps its login. */
  private readonly stored: { streams: string[]; passwords: Record<string, string> };

  constructor(data: string, namespace: string) {
    this.folder = join(data, 'logins');
    this.names = new Names(namespace);
    this.file = join(this.folder, 'passwords.json');
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    this.stored = existsSync(this.file)
      ? (JSON.parse(readFileSync(this.file, 'utf8')) as Logins['stored'])
      : { streams: [], passwords: {} };
  }

  loginOf(role: Role): { user: string; password: string } {
    const user = userNameOf(this.names, role);
    // The broker would read a password that starts with a digit as a number.
    return { user, password: (this.stored.passwords[user] ??= `p${randomBytes(20).toString('hex')}`) };
  }

  /** The broker's accounts for `farm`. Their passwords are on disk when this returns. */
  accountsFor(farm: Farm): { account: string; config: string } {
    const streams = (this.stored.streams = [...new Set([...this.stored.streams, ...Object.keys(farm.streams)])]);
    const files = permissionFiles(farm, ACCOUNT, streams);
    const passwords = new Map(
      this.roles()
        .map((role) => this.loginOf(role))
        .map(({ user, password }) => [user, password]),
    );
    writePrivately(this.file, JSON.stringify(this.stored, null, 2));
    const config = `accounts {\n${ACCOUNT} {\njetstream: enabled\n${files['users.conf']}}\n${files['accounts.conf']}}\n`;
    return {
      account: ACCOUNT,
      config: config.replaceAll(
        /user: "(.+)"(\s+password: )\$\w+/g,
        (_, user: string, key: string) => `user: "${user}"${key}"${passwords.get(user)}"`,
      ),
    };
  }

  /** A file for each user, which both a shell and systemd can read. */
  writeFiles(shared: Record<string, string>, ca: string | undefined): void {
    if (ca) writePrivately(join(this.folder, 'ca.crt'), ca);
    for (const { user, password } of this.roles().map((role) => this.loginOf(role))) {
      const variables = { ...shared, RENDER_NAMESPACE: this.names.namespace, NATS_USER: user, NATS_PASSWORD: password };
      writePrivately(
        join(this.folder, `${user}.env`),
        Object.entries(variables)
          .map((pair) => `${pair.join('=')}\n`)
          .join(''),
      );
    }
  }

  private roles(): Role[] {
    return ['router', 'submitter', 'operator', 'viewer', ...this.stored.streams.map((pool) => ({ pool }))];
  }
}
