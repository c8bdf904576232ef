// Builds elements. A string always becomes a text node, and the page's policy refuses markup from strings.

export const $ = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** `h("p.faint", {title}, "text")`. The attributes may be left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = fill(document.createElement(tag), rest[0]?.constructor === Object ? rest.shift() : {}, rest);
  element.classList.add(...classes);
  return element;
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const put = (element, ...children) => element.replaceChildren(...present(children));

const drawn = new WeakMap();

/** Redraws only when the data changed, so that a selection or a click in progress survives an update. */
export function draw(element, data, build) {
  const mark = JSON.stringify(data);
  if (drawn.get(element) === mark) return;
  drawn.set(element, mark);
  put(element, build());
}

const TONES = {
  good: ["ok", "ready", "done", "serving", "live"],
  warn: ["starting", "waiting", "running", "pending", "denied", "limited", "reconnecting"],
  plain: ["stopped", "standby", "cancelled"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "bad";
export const state = (word) => h(`span.state.${toneOf(word)}`, String(word).replaceAll("_", " "));
export const empty = (text) => h("p.empty", text);
export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds >= 5400) return `${(seconds / 3600).toFixed(1)} h`;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  const [value, unit] = seconds < 0.9995 ? [seconds * 1000, "ms"] : [seconds, "s"];
  return `${Number(value.toFixed(value < 1 ? 2 : value < 10 ? 1 : 0))} ${unit}`;
}

export const dollars = (usd) => (usd == null ? "–" : `$${usd.toFixed(usd < 1 ? 4 : 2)}`);

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
export const clock = (time) => CLOCK.format(time * 1000);
export const moment = (time) => (Date.now() / 1000 - time < 86400 ? clock(time) : DAY.format(time * 1000));

/** JSON in which characters that hide or reorder text show as escapes. */
export function pretty(value) {
  const short = JSON.stringify(value, null, 1).replace(/\n */g, " ");
  const escape = (text) => text.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
  return (short.length <= 90 ? short : JSON.stringify(value, null, 2)).replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, escape);
}

let hiding;
export function toast(text) {
  Object.assign($("#toast"), { textContent: text, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#toast").hidden = true), 6000);
}
