import { useEffect, useState } from 'preact/hooks';

export type Query = Record<string, string | undefined>;

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

export const pathOf = (view: string, name: string): string => `${view}/${encodeURIComponent(name)}`;

/** A view's address. It lies in the fragment, so the console works under any prefix of a proxy's. */
export const linkTo = (path: string, query: Query = {}): string => `#/${withQuery(path, query)}`;

export interface Place {
  view: string;
  name: string;
  query: Query;
}

function placeNow(): Place {
  const [, view = '', name = '', search] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this does not throw on a stray "%".
  return {
    view,
    name: new URLSearchParams(`n=${name}`).get('n') ?? '',
    query: Object.fromEntries(new URLSearchParams(search)),
  };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(placeNow);
  useEffect(() => {
    const follow = (): void => setPlace(placeNow());
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return place;
}
