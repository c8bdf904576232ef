// The list of runs, and the schedules that start some of them.

import { live } from "./data.js";
import { h } from "./dom.js";
import { cost, duration, fullTime, moment, number } from "./format.js";
import { card, choiceBox, empty, link, loaded, olderAndNewer, pill, searchBox, table } from "./parts.js";
import { address } from "./route.js";

const STATUSES = ["running", "waiting", "done", "failed", "cancelled"];
const COLUMNS = [
  ["Started", "time wide"],
  ["Run"],
  ["Caller", "caller wide"],
  ["Status", "status"],
  ["Took", "number wide"],
  ["Tokens", "number wide"],
  ["Cost", "number"],
];
const NONE = "No agent or workflow has run yet.";

export const statusOf = (run) => pill(run.status === "running" && run.queued ? "queued" : run.status);
export const lengthOf = (run, now) => duration(Math.max((run.ended ?? now) - run.started, 0));

function runRow(run, now) {
  const name = link(address("runs", run.id), h("b", run.name), " ", h("code.faint", run.id.slice(0, 8)));
  return h(
    "tr",
    { key: run.id },
    h("td.wide.faint", moment(run.started)),
    h(
      "td",
      h("div", name, run.scheduled && h("span.tag", "scheduled")),
      h("small.narrow", `${moment(run.started)} · ${run.caller}`),
    ),
    h("td.wide", run.caller),
    h("td", statusOf(run)),
    h("td.number.wide", lengthOf(run, now)),
    h("td.number.wide", number(run.tokens)),
    h("td.number", cost(run)),
  );
}

export function briefRuns(state, answer) {
  const body = loaded(answer, ({ runs }) => [
    table(
      "runs",
      COLUMNS,
      runs.filter((run, index) => index < 5 || !run.ended).map((run) => runRow(run, state.now)),
    ),
    !runs.length && empty(NONE),
  ]);
  return card("runs", "Runs", link(address("runs"), "All runs"), body);
}

export function runsView({ state, query: { status, name, caller, before } }) {
  const answer = live("runs", "runs", { status, name, caller, before });
  const body = loaded(answer, ({ runs, older }) => [
    table(
      "runs",
      COLUMNS,
      runs.map((run) => runRow(run, state.now)),
      answer.key,
    ),
    !runs.length &&
      empty(status || name || caller ? "No run matches. A name or a caller must be given in full." : NONE),
    olderAndNewer(older),
  ]);
  const filters = [
    searchBox("name", "Agent or workflow"),
    state.oversees && searchBox("caller", "Caller"),
    choiceBox("status", "Status", STATUSES),
  ];
  return [h("div.filters", filters), card("runs", "Runs", h("small", "tokens and cost so far"), body), schedules()];
}

function schedules() {
  const all = live("schedules", "schedules", {}, { every: 3 }).value?.schedules ?? [];
  const row = ({ name, cron, timezone, caller, next, last_run }) =>
    h(
      "li.item",
      { key: name },
      h("div.line", h("h3.grow", name), last_run && link(address("runs", last_run), "Last run")),
      h("p.why", h("code", cron), ` in ${timezone}, as ${caller}. Next on ${fullTime(next)}, your time.`),
    );
  return all.length > 0 && card("schedules", "Schedules", null, h("ul.rows", { "data-list": true }, all.map(row)));
}
