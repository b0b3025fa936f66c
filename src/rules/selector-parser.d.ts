/** The parser that the build generates from selector.peggy. */
export function parse(text: string, options: { mark: (node: object, offset: number) => object }): unknown;

export class SyntaxError extends Error {
  location: { start: { offset: number } };
}
