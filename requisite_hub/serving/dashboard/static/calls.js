// The latest calls, as a plot and a table.

import { $, clock, draw, duration, empty, h, put, state, svg, toneOf } from "./dom.js";

const KEPT = 1000, ROWS = 40;
const WINDOWS = [20, 60, 120, 300]; // seconds
let calls = [];

export const latest = () => calls.at(-1)?.time ?? 0;

export function lastMinute(now) {
  const recent = calls.filter((call) => call.time > now - 60);
  return { calls: recent, more: recent.length === KEPT };
}

export function showCalls(hub) {
  calls = [...calls, ...hub.calls].slice(-KEPT);
  if (!document.hidden) put($("#plot"), plot(hub.now, $("#plot").clientWidth - 32, 220));
  const rows = calls.slice(-ROWS).reverse();
  draw($("#calls .body"), rows, () => (rows.length ? table(rows) : empty("Calls show here as they end.")));
}

function table(rows) {
  const row = (call) =>
    h(
      "tr",
      h("td.faint", clock(call.time)),
      h("td", { title: call.tool }, h("code", call.tool)),
      h("td", { title: call.caller }, call.caller),
      h("td.faint", { title: call.source }, h("code", call.source ?? "–")),
      h("td", { title: call.outcome }, state(call.outcome)),
      h("td", duration(call.seconds)),
    );
  const heads = ["Time", "Tool", "Caller", "Source", "Outcome", "Took"].map((head) => h("th", head));
  return h("table", h("thead", h("tr", heads)), h("tbody", rows.map(row)));
}

function plot(now, width, height) {
  const [left, right, top, bottom] = [52, width - 6, 10, height - 22];
  const shown = calls.filter((call) => call.time > now - WINDOWS.at(-1));
  const span = WINDOWS.find((seconds) => seconds >= now - (shown[0]?.time ?? now)) ?? WINDOWS.at(-1);
  const power = (call) => Math.log10(Math.max(call.seconds, 1e-5));
  const low = Math.floor(Math.min(-3, ...shown.map(power))), high = Math.ceil(Math.max(low + 2, ...shown.map(power)));
  const x = (ago) => right - (ago / span) * (right - left);
  const y = (exponent) => bottom - ((exponent - low) / (high - low)) * (bottom - top);
  const levels = Array.from({ length: high - low + 1 }, (_, index) => low + index).map((exponent) => [
    svg("line", { x1: left, x2: right, y1: y(exponent), y2: y(exponent) }),
    svg("text", { x: left - 8, y: y(exponent) + 4, "text-anchor": "end" }, duration(10 ** exponent)),
  ]);
  const ticks = (width < 480 ? [0, 2, 4] : [0, 1, 2, 3, 4]).map((quarter) => {
    const ago = (span * quarter) / 4, anchor = quarter === 0 ? "end" : quarter === 4 ? "start" : "middle";
    return svg("text", { x: x(ago), y: height - 4, "text-anchor": anchor }, ago ? `${ago} s ago` : "now");
  });
  const dots = shown.map((call) =>
    svg(
      "circle",
      { cx: x(now - call.time), cy: y(power(call)), r: 3, class: toneOf(call.outcome) },
      svg("title", {}, `${call.tool}: ${call.outcome}, ${duration(call.seconds)}`),
    ),
  );
  const label = `Latency of ${shown.length} calls in the last ${span} seconds`;
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, levels, ticks, dots);
}
