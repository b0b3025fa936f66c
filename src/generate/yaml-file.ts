import { stringify } from 'yaml';

/** Kubernetes reads YAML 1.1, in which a bare `on` or `no` is no text. */
export function yamlFile(generator: string, documents: object[]): string {
  const texts = documents.map((document) =>
    stringify(document, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false }),
  );
  return `# Written by \`render-router generate ${generator}\`.\n${texts.join('---\n')}`;
}
