// Finding a tool among hundreds, and trying it.

import { live } from "./data.js";
import { h } from "./dom.js";
import { count, matches } from "./format.js";
import { card, empty, link, loaded, paged, searchBox } from "./parts.js";
import { address } from "./route.js";
import { Trial } from "./trial.js";

const PERMISSIONS = { read_only: "read only", mutating: "may change things", dangerous: "dangerous" };
const trials = new Map(); // A form and a call outlast a look at another view.

export function forgetTrials() {
  for (const trial of trials.values()) trial.calling?.abort();
  trials.clear();
}

const permissionOf = (tool) => h("span.tag", { class: tool.permission }, PERMISSIONS[tool.permission]);
const aboutOf = (tool) => (typeof tool.description === "string" ? tool.description : "");

/** Those with the words in their names come first. */
function found(tools, words) {
  const hits = tools.filter((tool) => matches(words, `${tool.name} ${tool.title ?? ""} ${aboutOf(tool)}`));
  const rank = (tool) => (tool.name === words.trim() ? 0 : matches(words, tool.name) ? 1 : 2);
  return hits.sort((a, b) => rank(a) - rank(b));
}

export function toolsView(page) {
  const answer = live("tools", "tools", { version: page.state.tools }, { every: Infinity });
  return loaded(answer, ({ tools }) => {
    const chosen = tools.find((tool) => tool.name === page.id);
    return h(
      "div.columns.tools",
      { class: page.id && "chosen" },
      list(tools, page),
      chosen ? trial(chosen, page) : nothingChosen(page.id),
    );
  });
}

function list(tools, { id, query }) {
  const words = query.q ?? "";
  const hits = found(tools, words);
  const { shown, pager, page } = paged(hits, 50);
  const row = (tool) =>
    h(
      "li",
      { key: tool.name },
      h(
        "a.item",
        { href: address("tools", tool.name, query), "aria-current": tool.name === id && "true" },
        h("span.line", h("code.grow", tool.name), tool.permission !== "read_only" && permissionOf(tool)),
        h("small", aboutOf(tool).slice(0, 160)),
      ),
    );
  function onkeydown(event) {
    if (event.key === "Enter" && hits.length) location.hash = address("tools", hits[0].name, query);
  }
  const rows = h("ul.rows.scrolls", { "data-list": true, key: `${words} ${page}` }, shown.map(row));
  const none = !hits.length && empty(tools.length ? "No tool matches." : "Your profile allows no tools.");
  const total = h(
    "small",
    { role: "status" },
    words ? `${hits.length} of ${tools.length}` : count(tools.length, "tool"),
  );
  return card(
    "tools",
    "Tools",
    total,
    h("div.padded", searchBox("q", "Find by name or description", { onkeydown })),
    rows,
    none,
    pager,
  );
}

function nothingChosen(name) {
  const text = name
    ? `There is no tool called ${name}, or none for you.`
    : "Choose a tool to read about it and try it.";
  return h("div.card.placeholder", empty(text), name && h("p.back.narrow", link(address("tools"), "← All tools")));
}

function trial(tool, page) {
  if (!trials.has(tool.name)) trials.set(tool.name, new Trial(tool));
  const trying = trials.get(tool.name);
  if (trying.tool !== tool) trying.redefine(tool);
  const back = h("p.back.narrow", link(address("tools", "", page.query), "← All tools"));
  const about = aboutOf(tool) && h("div.padded", h("p.description", { tabindex: 0 }, aboutOf(tool)));
  return h(
    "div.stack",
    { key: tool.name },
    back,
    card("trial", tool.name, permissionOf(tool), about, trying.draw(page)),
  );
}
