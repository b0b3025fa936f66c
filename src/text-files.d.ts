/** The build inlines these files as text. */
declare module '*.yaml' {
  const text: string;
  export default text;
}
