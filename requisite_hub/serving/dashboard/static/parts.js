// Small pieces that several views use.

import { h } from "./dom.js";
import { number } from "./format.js";
import { addressWith, route, setFilter } from "./route.js";

const TONES = {
  good: ["ok", "ready", "done", "serving", "live", "approved"],
  busy: ["running", "starting", "queued"],
  warn: ["waiting", "pending", "denied", "skipped", "connecting", "reconnecting", "sign-in needed"],
  plain: ["asleep", "standby", "asked", "cancelled", "no hub"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "bad";
export const pill = (word, tone = toneOf(word)) => h("span.state", { class: tone }, String(word).replaceAll("_", " "));
export const empty = (text) => h("p.empty", text);
export const link = (href, ...text) => h("a", { href }, text);

export function card(id, title, aside, ...body) {
  const head = h("div.head", h("h2", { id: `${id}-title` }, title), h("small.held", "paused while you point"), aside);
  return h("section.card", { id, key: id, "aria-labelledby": `${id}-title` }, head, body);
}

/** Draws an answer of `live` once there is one. */
export function loaded({ value, error }, draw) {
  if (error) return h("p.empty.fault", error);
  return value ? draw(value) : empty("Loading…");
}

/** Each column is its heading and the class of its cells. `key` changes when the visitor asks for other rows. */
export function table(name, columns, rows, key = "") {
  const heads = columns.map(([label, kind]) => h("th", { class: kind, scope: "col" }, label));
  return h("table", { class: name }, h("thead", h("tr", heads)), h("tbody", { "data-list": true, key }, rows));
}

export function figures(items) {
  const figure = ([label, value, note, tone]) =>
    h("div.card", h("dt", label), h("dd", h("b", value), h("small", { class: tone }, note)));
  return h("dl.figures", items.filter(Boolean).map(figure));
}

/** Text of any length, which can be scrolled with the keyboard. */
export const block = (text, attributes) => h("pre", { tabindex: 0, ...attributes }, text);

export function searchBox(name, label, attributes) {
  const oninput = (event) => setFilter({ [name]: event.target.value });
  const value = route().query[name] ?? "";
  return h("input", {
    type: "search",
    key: name,
    "aria-label": label,
    placeholder: label,
    value,
    oninput,
    ...attributes,
  });
}

export function choiceBox(name, label, choices) {
  const onchange = (event) => setFilter({ [name]: event.target.value });
  const options = [
    h("option", { value: "" }, `Any ${label.toLowerCase()}`),
    choices.map((value) => h("option", { value }, value)),
  ];
  return h("select", { key: name, "aria-label": label, value: route().query[name] ?? "", onchange }, options);
}

/** For a list that the hub pages. `older` is where the next page begins. */
export function olderAndNewer(older) {
  const newest =
    route().query.before && h("a.button", { key: "newest", href: addressWith({ before: null }) }, "Newest");
  return h(
    "div.pager",
    newest,
    older && h("a.button", { key: "older", href: addressWith({ before: older }) }, "Older"),
  );
}

/** For a list that the page has whole. Returns the rows to show, and the links to the others. */
export function paged(rows, size, name = "page") {
  const last = Math.max(Math.ceil(rows.length / size) - 1, 0);
  const page = Math.min(Math.max(parseInt(route().query[name]) || 0, 0), last);
  const shown = rows.slice(page * size, (page + 1) * size);
  const to = (other, label) => h("a.button", { key: label, href: addressWith({ [name]: other }) }, label);
  const place = `${number(page * size + 1)}–${number(page * size + shown.length)} of ${number(rows.length)}`;
  const pager = h(
    "div.pager",
    last > 0 && h("small", place),
    page > 0 && to(page - 1, "Previous"),
    page < last && to(page + 1, "Next"),
  );
  return { shown, pager, page };
}
