// Capabilities with their sources, and servers with their logs.

import { get } from "./api.js";
import { $, count, draw, empty, h, state } from "./dom.js";

export function showCapabilities({ capabilities }) {
  const all = Object.entries(capabilities);
  draw($("#capabilities .body"), all, () =>
    all.length ? all.map(capability) : empty("None is declared. Each server's tools are published under its name."),
  );
}

function capability([name, { serving, sources }]) {
  const source = ({ source, priority, problem }, index) =>
    h(
      source === serving ? "li.serving" : "li",
      h(
        "div.line",
        h("span.rank", index + 1),
        h("code.grow", source),
        priority !== 0 && h("small", `priority ${priority}`),
        state(source === serving ? "serving" : problem ? "unavailable" : "standby"),
      ),
      problem && h("p.why", problem),
    );
  return h("div.item", h("div.line", h("h3.grow", name), !serving && state("no source")), h("ol.sources", sources.map(source)));
}

let logged = null;

export async function showServers({ servers, logs }) {
  const all = Object.entries(servers);
  const server = ([name, facts]) =>
    h(
      "div.item",
      h(
        "div.line",
        h("h3.grow", name),
        h("small", count(facts.tools, "tool")),
        state(facts.state),
        logs && h("button.small", { onclick: () => openLog(name), "aria-label": `Log of ${name}` }, "Log"),
      ),
      facts.problem && h("p.why", facts.problem),
    );
  draw($("#servers .body"), [all, logs], () => (all.length ? all.map(server) : empty("No servers.")));
  if ($("#log").open) await showLog();
}

function openLog(name) {
  logged = name;
  $("#log h2").textContent = `Log of ${name}`;
  draw($("#log pre"), null, () => "");
  $("#log").showModal();
  showLog();
}

async function showLog() {
  const server = logged, pre = $("#log pre");
  const { lines } = await get("log", { server }).catch((error) => ({ lines: [error.message] }));
  if (server !== logged) return;
  const following = pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 8;
  draw(pre, lines, () => lines.join("\n") || "Nothing yet.");
  if (following) pre.scrollTop = pre.scrollHeight;
}
