import { readdirSync, readFileSync } from 'node:fs';

export const PAGES = [
  'README.md',
  ...readdirSync('docs')
    .filter((file) => file.endsWith('.md'))
    .map((file) => `docs/${file}`),
];

/** The code blocks whose opening fence has this label, each with its page. */
export const blocks = (label: string) =>
  PAGES.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(new RegExp(`^\`\`\`${label}\\n([^]*?)^\`\`\``, 'gm'))].map(([, code]) => [
      page,
      code,
    ]),
  );
