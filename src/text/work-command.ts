/** The command that gives a stream a worker. */
export function workCommand(stream: string, requires: Record<string, number> = {}, namespace = 'render'): string {
  const has = Object.entries(requires).map(([name, amount]) => ` --has ${name}=${amount}`);
  return `render-router work ${stream}${namespace === 'render' ? '' : ` --namespace ${namespace}`}${has.join('')} -- COMMAND`;
}
