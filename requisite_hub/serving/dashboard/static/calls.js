// The latest calls, as a plot and a table.

import { live } from "./data.js";
import { h } from "./dom.js";
import { duration, moment } from "./format.js";
import { card, choiceBox, empty, link, loaded, olderAndNewer, pill, searchBox, table } from "./parts.js";
import { address } from "./route.js";

const OUTCOMES = ["failed", "running", "pending", "asked", "ok", "denied", "cancelled"];
const COLUMNS = [
  ["Time", "time wide"],
  ["Tool"],
  ["Caller", "caller wide"],
  ["Source", "source wide"],
  ["Outcome", "status"],
  ["Took", "number"],
];

function callRow({ id, time, tool, caller, run, source, outcome, seconds, reason }) {
  const name = outcome === "refused" ? h("code", tool) : link(address("tools", tool), h("code", tool));
  const inRun = run && h("a.aside", { href: address("runs", run), "aria-label": `In run ${run}` }, "run");
  const onPhone = h("small.narrow", [moment(time), caller, source].filter(Boolean).join(" · "));
  return h(
    "tr",
    { key: id },
    h("td.wide.faint", moment(time)),
    h("td", h("div", name, inRun), onPhone, reason && h("p.why", reason)),
    h("td.wide", caller),
    h("td.wide.faint", h("code", source ?? "–")),
    h("td", pill(outcome)),
    h("td.number", duration(seconds)),
  );
}

export function briefCalls(state) {
  const rows = table("calls", COLUMNS, state.calls.map(callRow));
  const none = !state.calls.length && empty("No call has been made yet.");
  return card("calls", "Live calls", link(address("calls"), "All calls"), plot(state.activity.points), rows, none);
}

export function callsView({ state, query: { q, outcome, before } }) {
  const answer = live("calls", "calls", { q, outcome, before });
  const body = loaded(answer, ({ calls, older }) => [
    table("calls", COLUMNS, calls.map(callRow), answer.key),
    !calls.length && empty(q || outcome ? "No call matches." : "No call has been made yet."),
    olderAndNewer(older),
  ]);
  return [
    h("div.filters", searchBox("q", "Tool, caller, source or reason"), choiceBox("outcome", "Outcome", OUTCOMES)),
    card("calls", "Calls", h("small", "this process's last 1,000"), plot(state.activity.points), body),
  ];
}

/** Each point is the seconds since a call ended, the seconds that it took, and whether it failed. */
function plot(points) {
  const span = 10 * Math.ceil(Math.max(20, ...points.map(([ago]) => ago)) / 10); // seconds
  const power = ([, seconds]) => Math.log10(Math.max(seconds, 1e-5));
  const low = Math.floor(Math.min(-3, ...points.map(power)));
  const high = Math.ceil(Math.max(low + 2, ...points.map(power)));
  const x = (ago) => `${(100 * (1 - ago / span)).toFixed(2)}%`;
  const y = (exponent) => `${((100 * (high - exponent)) / (high - low)).toFixed(2)}%`;
  const levels = Array.from({ length: high - low + 1 }, (_, index) => low + index).map((exponent) => [
    h("line", { x1: 0, x2: "100%", y1: y(exponent), y2: y(exponent) }),
    h("text", { x: -8, y: y(exponent), dy: 4, "text-anchor": "end" }, duration(10 ** exponent)),
  ]);
  const ticks = [
    [span, "start"],
    [span / 2, "middle"],
    [0, "end"],
  ].map(([ago, anchor]) =>
    h("text.tick", { x: x(ago), y: "100%", dy: 19, "text-anchor": anchor }, ago ? `${ago} s ago` : "now"),
  );
  const dots = points.map((point) =>
    h(point[2] ? "circle.bad" : "circle", { cx: x(point[0]), cy: y(power(point)), r: 3 }),
  );
  const label = `How long each of ${points.length} calls took, over the last ${span} seconds, on a log scale`;
  return h("div.plot", h("svg", { role: "img", "aria-label": label }, levels, ticks, dots));
}
