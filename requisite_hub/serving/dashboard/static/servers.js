// Servers with their logs, capabilities with their sources, and what is wrong with either.

import { post } from "./api.js";
import { live, redraw } from "./data.js";
import { act, confirm, toast } from "./dialogs.js";
import { $, h, patch } from "./dom.js";
import { count, matches } from "./format.js";
import { card, empty, link, pill, searchBox } from "./parts.js";
import { address } from "./route.js";

const downFor = (facts) => Object.entries(facts.down_for ?? {});
export const isWell = (facts) => facts.state !== "down" && !downFor(facts).length;

function standing(facts) {
  if (facts.sign_in) return pill("sign-in needed");
  if (facts.state !== "down" && downFor(facts).length) return pill("partly down");
  return pill(facts.state === "stopped" ? "asleep" : facts.state);
}

function worstFirst(servers) {
  const rank = (facts) =>
    facts.state === "down" ? 0 : !isWell(facts) ? 1 : facts.sign_in ? 2 : facts.restarts ? 3 : 4;
  return Object.entries(servers).sort(([, a], [, b]) => rank(a) - rank(b));
}

function reasons(facts) {
  const others = downFor(facts).filter(([, why]) => why !== facts.problem);
  return [
    facts.problem && h("p.why", facts.problem),
    others.map(([caller, why]) => h("p.why", h("b", `Down for ${caller}: `), why)),
  ];
}

function serverRow([name, facts], state, { brief = false } = {}) {
  const button = (label, described, onclick) =>
    h("button.small", { key: label, onclick, "aria-label": described }, label);
  const actions = !brief && [
    facts.sign_in && button("Sign in", `Sign in to ${name}`, () => signIn(name)),
    state.operates && button("Log", `Log of ${name}`, () => openLog(name)),
    facts.restartable && button("Restart", `Restart ${name}`, () => restart(name)),
  ];
  const numbers = [count(facts.tools, "tool"), facts.restarts && count(facts.restarts, "restart")].filter(Boolean);
  const about = h("div.about", h("h3", name), standing(facts), h("small", numbers.join(" · ")));
  const buttons = h("div.actions", { "data-list": true }, actions);
  return h("li.item.server", { key: name }, h("div.line", about, buttons), !brief && reasons(facts));
}

/** Returns a row for each thing that is wrong. */
export function problemRows(state, more) {
  const servers = worstFirst(state.servers).filter(([, facts]) => !isWell(facts) || facts.sign_in);
  const unserved = Object.entries(state.capabilities).filter(([, { serving }]) => !serving);
  return [
    ...servers.map((server) => serverRow(server, state)),
    ...unserved.map(([name]) =>
      h("li.item", { key: name }, h("p", "No source can serve ", link(address("servers", "", { q: name }), name), ".")),
    ),
    ...[...state.problems, ...more].map((problem) => h("li.item.problem", { key: problem }, h("p.message", problem))),
  ];
}

function capabilityRow([name, { serving, sources }]) {
  function source({ source, priority, problem }, index) {
    const word = source === serving ? "serving" : problem ? "unavailable" : "standby";
    const line = [
      h("span.rank", index + 1),
      h("code.grow", source),
      priority !== 0 && h("small", `priority ${priority}`),
      pill(word),
    ];
    return h("li", { class: word }, h("div.line", line), problem && h("p.why", problem));
  }
  const title = h("div.line", h("h3.grow", name), !serving && pill("no source"));
  return h("li.item", { key: name }, title, h("ol.sources", sources.map(source)));
}

function unservedFirst(capabilities) {
  const rank = ({ serving, sources }) => (!serving ? 0 : sources.some(({ problem }) => problem) ? 1 : 2);
  return Object.entries(capabilities).sort(([, a], [, b]) => rank(a) - rank(b));
}

const list = (rows, key = "") => h("ul.rows", { "data-list": true, key }, rows);
const NO_CAPABILITIES = "None is declared. Each server's tools are published under its name.";

export function briefServers(state) {
  const all = worstFirst(state.servers);
  const rows = all.slice(0, 6).map((server) => serverRow(server, state, { brief: true }));
  return card(
    "servers",
    "Servers",
    link(address("servers"), `All ${all.length}`),
    list(rows),
    !all.length && empty("No servers."),
  );
}

export function briefCapabilities(state) {
  const all = unservedFirst(state.capabilities);
  const aside = all.length > 4 ? link(address("servers"), `All ${all.length}`) : h("small", "sources, best first");
  return all.length > 0 && card("capabilities", "Capabilities", aside, list(all.slice(0, 4).map(capabilityRow)));
}

export function serversView({ state, query }) {
  const words = query.q ?? "";
  const servers = worstFirst(state.servers).filter(([name]) => matches(words, name));
  const isWanted = ([name, { sources }]) => matches(words, [name, ...sources.map(({ source }) => source)].join(" "));
  const capabilities = unservedFirst(state.capabilities).filter(isWanted);
  const serverRows = list(
    servers.map((server) => serverRow(server, state)),
    words,
  );
  const capabilityRows = list(capabilities.map(capabilityRow), words);
  return [
    h("div.filters", searchBox("q", "Find a server or capability")),
    h(
      "div.columns.wide-first",
      card(
        "servers",
        "Servers",
        h("small", "worst first"),
        serverRows,
        !servers.length && empty(words ? "None matches." : "No servers."),
      ),
      card(
        "capabilities",
        "Capabilities",
        h("small", "sources, best first"),
        capabilityRows,
        !capabilities.length && empty(words ? "None matches." : NO_CAPABILITIES),
      ),
    ),
  ];
}

async function restart(server) {
  const text =
    "It starts afresh for every caller. Calls that it is working on may fail, and what it holds in memory is lost.";
  if (await confirm({ title: `Restart ${server}?`, text, yes: "Restart" }))
    await act("restart", { server }, { done: `${server} is restarting.` });
}

async function signIn(server) {
  try {
    const { url } = await post("sign-in", { server });
    if (!/^https?:\/\//i.test(url)) throw new Error(`The address for signing in to ${server} is no web address.`);
    $("#link-out h2").textContent = `Sign in to ${server}`;
    Object.assign($("#link-out a"), { href: url, onclick: () => $("#link-out").close() });
    $("#link-out").showModal();
  } catch (error) {
    toast(error.message);
  }
}

let logged = null;

function openLog(server) {
  logged = server;
  $("#log h2").textContent = `Log of ${server}`;
  $("#log").showModal();
  redraw();
}

export function drawLog(state) {
  if (!state.operates) $("#log").close();
  const pre = $("#log pre");
  if (!$("#log").open) return patch(pre, []);
  const { value, error } = live("log", "log", { server: logged }, { fresh: true });
  if (pre.contains(getSelection().anchorNode) && !getSelection().isCollapsed) return; // Someone is copying from it.
  const isFollowing = pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 8;
  patch(pre, error ?? (value ? value.lines.join("\n") || "Nothing yet." : "Loading…"));
  if (isFollowing) pre.scrollTop = pre.scrollHeight;
}
