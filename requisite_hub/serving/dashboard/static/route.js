// The part of the address after "#", such as `#/runs/40d4` or `#/calls?outcome=failed`.

import { redraw } from "./data.js";
import { letGo } from "./steady.js";

export function route() {
  const [path, query = ""] = location.hash.slice(2).split("?");
  const [view, ...rest] = path.split("/");
  const id = new URLSearchParams(`id=${rest.join("/")}`).get("id");
  return { view: view || "overview", id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(view, id, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${given && `?${given}`}`;
}

/** The present address, with these parts of its query changed. */
export function addressWith(changes) {
  const { view, id, query } = route();
  return address(view, id, { ...query, ...changes });
}

/** Changes a filter, and goes back to the first page. Typing does not fill the browser's history. */
export function setFilter(changes) {
  history.replaceState(null, "", addressWith({ before: null, page: null, ...changes }));
  letGo();
  redraw();
}
