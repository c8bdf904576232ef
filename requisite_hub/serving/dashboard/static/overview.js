// The first view: what waits for the visitor, what is wrong, and then how things are going.

import { cardsOf } from "./approvals.js";
import { briefCalls } from "./calls.js";
import { h } from "./dom.js";
import { count, dollars, duration, number, sum } from "./format.js";
import { card, figures } from "./parts.js";
import { briefRuns } from "./runs.js";
import { briefCapabilities, briefServers, isWell } from "./servers.js";

export function overview({ state, runs, waiting, problems }) {
  return [
    card("problems", "What is wrong", null, h("ul.rows", { "data-list": "queue" }, problems)),
    card("waiting", "Waiting for you", null, cardsOf(waiting)),
    totals(state, runs.value?.runs ?? []),
    h(
      "div.columns",
      h("div.stack", briefCapabilities(state), briefServers(state)),
      h("div.stack", briefCalls(state), briefRuns(state, runs)),
    ),
  ];
}

function totals({ servers, capabilities, activity }, runs) {
  const ofAll = (label, all, isGood) => {
    const good = all.filter(isGood).length;
    return [label, good, `of ${all.length}`, good < all.length && "bad"];
  };
  const unpriced = runs.filter((run) => run.cost_usd == null && run.tokens).length;
  const spent = runs.length ? dollars(sum(runs.map((run) => run.cost_usd ?? 0))) : "–";
  return figures([
    ofAll("Servers up", Object.values(servers), isWell),
    Object.keys(capabilities).length > 0 &&
      ofAll("Capabilities served", Object.values(capabilities), (one) => one.serving),
    [
      "Calls, last minute",
      `${number(activity.calls)}${activity.more ? "+" : ""}`,
      `${activity.failed} failed`,
      activity.failed && "bad",
    ],
    ["Median call", duration(activity.median), activity.p95 != null && `p95 ${duration(activity.p95)}`],
    [
      runs.length ? `Cost, last ${count(runs.length, "run")}` : "Cost of runs",
      spent,
      unpriced > 0 && `and ${unpriced} with no price`,
    ],
  ]);
}
