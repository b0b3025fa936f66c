import type { Source } from './farm.ts';

/** Reads `header.<name>`, `body.a.b.0` or `body/a/b.c`. */
export function parseSource(text: string): Source | undefined {
  const header = /^header\.([!-9;-~]+)$/i.exec(text)?.[1];
  if (header !== undefined) return { header: header.toLowerCase() };
  if (/^body(?:\.[^.]+)+$/i.test(text)) return { path: text.split('.').slice(1) };
  if (!/^body\//i.test(text)) return undefined;
  const keys = text.split('/').slice(1);
  return { path: keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~')) };
}

export function describeSource(source: Source): string {
  if ('header' in source) return `header.${source.header}`;
  if (source.path.every((key) => /^[^.]+$/.test(key))) return `body.${source.path.join('.')}`;
  return `body/${source.path.map((key) => key.replaceAll('~', '~0').replaceAll('/', '~1')).join('/')}`;
}
