export type Child = Node | string | false | undefined;

/** Strings become text nodes, so nothing from a job, a file or a host is ever read as markup. */
export function element(tag: string, classes: string, ...children: Child[]): HTMLElement {
  const node = document.createElement(tag);
  node.className = classes;
  node.append(...children.filter((child) => child !== false && child !== undefined));
  return node;
}

export function drawing(tag: string, attributes: Record<string, string | number>, ...children: Node[]): SVGElement {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}
