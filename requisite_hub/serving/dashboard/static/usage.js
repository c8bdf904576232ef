// What each tool costs, as a chart, and the `deny` that would drop those that are never used.

import { live } from "./data.js";
import { toast } from "./dialogs.js";
import { h } from "./dom.js";
import { count, duration, fullTime, matches, moment, number, sum } from "./format.js";
import { block, card, empty, figures, link, loaded, paged, searchBox, table } from "./parts.js";
import { address, addressWith } from "./route.js";

const SORTS = [
  ["definition_tokens", "Definition", "bars"],
  ["result_tokens", "Results", "bars"],
  ["calls", "Calls", "number wide"],
  ["failures", "Failures", "number wide"],
  ["seconds", "Time", "number wide"],
  ["last_used", "Last used", "number wide"],
];

export function usageView({ query }) {
  return loaded(live("usage", "usage", {}, { every: 5 }), (report) => [
    totals(report),
    h("div.columns.usage", chart(report, query), advice(report)),
  ]);
}

function totals({ tools, never_used, since }) {
  const total = (field) => sum(tools.map((tool) => tool[field]));
  return figures([
    ["Tool definitions", number(total("definition_tokens")), "tokens a turn"],
    ["Results", number(total("result_tokens")), "tokens in all"],
    ["Calls", number(total("calls")), since ? `since ${moment(since)}` : "none counted yet"],
    ["Never used", number(never_used.length), `of ${count(tools.length, "tool")}`],
  ]);
}

function chart({ tools, never_used }, { q = "", sort }) {
  const field = SORTS.some(([name]) => name === sort) ? sort : "result_tokens";
  const sorted = tools.filter((tool) => matches(q, tool.name)).sort((a, b) => (b[field] ?? 0) - (a[field] ?? 0));
  const unused = new Set(never_used);
  const most = (name) => tools.reduce((found, tool) => Math.max(found, tool[name]), 1);
  const scale = { definition_tokens: most("definition_tokens"), result_tokens: most("result_tokens") };
  function bar(tool, name, kind) {
    const filled = tool[name] > 0 && h("i", { class: kind, style: { width: `${(100 * tool[name]) / scale[name]}%` } });
    return h("td", h("div.bar", h("span", number(tool[name])), h("div.track", filled)));
  }
  const row = (tool) =>
    h(
      "tr",
      { key: tool.name },
      h(
        "td",
        h("div", link(address("tools", tool.name), h("code", tool.name))),
        h(
          "small.narrow",
          unused.has(tool.name) ? "never used" : `${count(tool.calls, "call")} · ${tool.failures} failed`,
        ),
      ),
      bar(tool, "definition_tokens", unused.has(tool.name) ? "skipped" : "model"),
      bar(tool, "result_tokens", "tool"),
      h("td.number.wide", number(tool.calls)),
      h("td.number.wide", { class: tool.failures ? "bad" : "faint" }, number(tool.failures)),
      h("td.number.wide", tool.calls ? duration(tool.seconds) : "–"),
      h(
        "td.number.wide",
        { class: tool.last_used ? "faint" : "warn" },
        tool.last_used ? moment(tool.last_used) : "never",
      ),
    );
  const heading = ([name, label, kind]) => [
    h("a", { href: addressWith({ sort: name, page: null }), "aria-current": name === field && "true" }, label),
    kind,
  ];
  const { shown, pager, page } = paged(sorted, 30);
  const rows = table("usage", [["Tool"], ...SORTS.map(heading)], shown.map(row), `${q} ${field} ${page}`);
  const search = h("div.padded", searchBox("q", "Find a tool"));
  return card(
    "usage",
    "What each tool costs",
    h("small", "tokens, estimated from sizes"),
    search,
    rows,
    !shown.length && empty("No tool matches."),
    pager,
  );
}

function advice({ since, never_used, deny_yaml, deny_drops, deny_saves_tokens }) {
  if (!since) return card("unused", "Never used", null, empty("No call has been counted yet."));
  const dropped = new Set(deny_drops);
  const others = never_used.filter((name) => !dropped.has(name));
  const copy = () =>
    navigator.clipboard.writeText(deny_yaml).then(
      () => toast("Copied."),
      () => toast("Select the text to copy it."),
    );
  const saving = `This drops ${count(deny_drops.length, "tool")} that nobody has called since ${fullTime(since)}, and saves about ${number(deny_saves_tokens)} tokens. Give each server its list.`;
  const body = [
    !never_used.length && h("p", "Every tool has been used."),
    deny_yaml && [h("p", saving), block(deny_yaml)],
    others.length > 0 &&
      h("p.why", `Also never used, but declared or required in your config or code: ${others.join(", ")}.`),
  ];
  return card(
    "unused",
    "Never used",
    deny_yaml && navigator.clipboard && h("button.small", { onclick: copy }, "Copy"),
    h("div.padded", body),
  );
}
