const LEAST = { major: 2, minor: 15 };

export const LEAST_SERVER_VERSION = `${LEAST.major}.${LEAST.minor}`;

export function isNewEnough(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map((part) => Number.parseInt(part, 10));
  return major > LEAST.major || (major === LEAST.major && minor >= LEAST.minor);
}
