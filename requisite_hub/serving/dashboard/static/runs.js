// Runs, each of which opens into a timeline of its steps.

import { decide, get } from "./api.js";
import { $, dollars, draw, duration, empty, h, moment, state } from "./dom.js";

const MOST_STEPS = 500;
let runs = [], detail = null;
let picked; // A run's id, null for none, or undefined to follow the newest.

const opened = () => (picked === undefined ? runs[0] : runs.find((run) => run.id === picked));

export async function showRuns(hub) {
  runs = hub.runs;
  await refresh();
}

async function refresh() {
  const run = opened();
  if (run && (detail?.id !== run.id || !detail.ended))
    detail = await get("run", { id: run.id }).catch((error) => ({ id: run.id, steps: [], error: error.message }));
  const body = $("#runs .body"), focused = body.contains(document.activeElement) && document.activeElement.dataset.run;
  draw(body, [runs, detail, opened()?.id], () => (runs.length ? runs.map(row) : empty("No agent or workflow has run yet.")));
  if (focused) [...body.querySelectorAll("[data-run]")].find((one) => one.dataset.run === focused)?.focus({ preventScroll: true });
}

function row(run) {
  const open = run === opened();
  function onclick() {
    picked = open ? null : run.id;
    refresh();
  }
  return h(
    "div.item.run",
    h(
      "button.line",
      { onclick, "aria-expanded": String(open), "data-run": run.id, title: `Run ${run.id}` },
      h("span.grow", h("span.name", run.name), h("span.faint", `  ${run.caller} · ${moment(run.started)}`)),
      state(run.status),
      h("span.number.wide", duration(run.ended && run.ended - run.started)),
      h("span.number", dollars(run.cost_usd)),
    ),
    open && detail?.id === run.id && timeline(detail),
  );
}

function timeline(run) {
  const steps = run.steps.slice(0, MOST_STEPS);
  const start = Math.min(run.started ?? Infinity, ...steps.map((step) => step.started));
  const length = Math.max(run.ended ?? 0, ...steps.map((step) => step.started + step.seconds)) - start || 1;
  const share = (seconds) => `${(100 * seconds) / length}%`;
  function bar({ kind, name, source, started, seconds, usage, cost_usd, error }) {
    const tokens = usage && `${usage.input_tokens} tokens in, ${usage.output_tokens} out`;
    return h(
      "div.line",
      { title: [name, source !== name && source, tokens, error].filter(Boolean).join(" · ") },
      h("span.label", h("small", kind), h("code", name)),
      h("span.track.grow", h("i", { class: error ? "failed" : kind, style: { left: share(started - start), width: share(seconds) } })),
      h("span.number.wide", duration(seconds)),
      h("span.number", cost_usd == null ? "" : dollars(cost_usd)),
    );
  }
  const cancel = h("div.actions", h("button.small", { onclick: () => decide("run", run.id, "cancel") }, "Cancel the run"));
  return h(
    "div.timeline",
    steps.map(bar),
    run.steps.length > MOST_STEPS && h("small", `and ${run.steps.length - MOST_STEPS} more steps`),
    !steps.length && !run.error && h("small", "No step has ended."),
    run.error && h("p.fault", String(run.error)),
    run.started && !run.ended && cancel,
  );
}
