// Follows the hub, and draws the header and the view that the address names.

import { forgetToken, get, hasToken, session } from "./api.js";
import { forgetCards, hubName, waitingFor } from "./approvals.js";
import { callsView } from "./calls.js";
import { forgetAll, live, onChange, refresh } from "./data.js";
import { askForToken, toast, unlock } from "./dialogs.js";
import { $, h, patch } from "./dom.js";
import { count, moment } from "./format.js";
import { overview } from "./overview.js";
import { empty, toneOf } from "./parts.js";
import { address, route } from "./route.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { drawLog, problemRows, serversView } from "./servers.js";
import { letGo, steadily } from "./steady.js";
import { forgetTrials, toolsView } from "./tools.js";
import { usageView } from "./usage.js";

const STALE_AFTER = 4000; // milliseconds without an answer
const VIEWS = {
  overview: ["Overview", overview],
  servers: ["Servers", serversView],
  tools: ["Tools", toolsView],
  calls: ["Calls", callsView],
  runs: ["Runs", (page) => (page.id ? runView(page) : runsView(page))],
  usage: ["Usage", usageView],
};
const CHOSEN_HUB = "requisite-hub hub";

let state = null;
let hubs = null; // Under `requisite-hub dashboard`, all the hubs that are running.
let heardAt = Date.now();
let failure = null;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function draw() {
  drawHeader();
  if (!state) {
    patch($("nav"), []);
    patch($("#news"), []);
    document.title = "requisite-hub";
    patch(
      $("#view"),
      hubs &&
        empty(
          hubs.length
            ? (failure?.message ?? "Connecting…")
            : "No hub is running. This page will show one as soon as a host starts it.",
        ),
    );
    return;
  }
  const runs = live("latest runs", "runs");
  const waiting = waitingFor(state, hubs, runs.value?.runs ?? []);
  const problems = problemRows(state, [runs.error, ...troubleElsewhere()].filter(Boolean));
  const page = { ...route(), state, runs, waiting, problems };
  if (!Object.hasOwn(VIEWS, page.view)) page.view = "overview";
  const [title, view] = VIEWS[page.view];
  drawNavigation(page);
  const key = page.view === "runs" ? `runs ${page.id}` : page.view;
  steadily((inUse) => patch($("#view"), h("div.stack", { key }, view(page)), inUse));
  drawLog(state);
  document.title = `${waiting.length ? `(${waiting.length} waiting) ` : ""}${title} · requisite-hub`;
}

function troubleElsewhere() {
  const isDownOnlyThere = (name) => state.servers[name]?.state !== "down";
  return (hubs ?? [])
    .filter((hub) => hub.id !== session.hub)
    .flatMap((hub) =>
      [hub.error, ...hub.down.filter(isDownOnlyThere).map((name) => `${name} is down.`)]
        .filter(Boolean)
        .map((what) => `On ${hubName(hub)}: ${what}`),
    );
}

function drawNavigation({ view, waiting, problems }) {
  const notes = [
    waiting.length > 0 && `${waiting.length} waiting`,
    problems.length > 0 && count(problems.length, "problem"),
  ].filter(Boolean);
  const badge =
    notes.length > 0 &&
    h(
      "span.badge",
      { class: waiting.length ? "warn" : "bad", "aria-hidden": "true" },
      waiting.length || problems.length,
    );
  const tab = ([name, [title]]) =>
    h(
      "a",
      { key: name, href: address(name), "aria-current": name === view && "page" },
      title,
      name === "overview" && badge,
    );
  patch(
    $("nav"),
    Object.entries(VIEWS)
      .filter(([name]) => name !== "usage" || state.operates)
      .map(tab),
  );
  patch($("#news"), notes.join(", "));
}

function drawHeader() {
  $("#lock").hidden = !state;
  patch($("#lock"), session.secret ? "Lock" : "Unlock");
  $("#sign-out").hidden = !hasToken();
  patch($("#version"), state?.version);
  patch($("#who"), state && [h("b", state.caller), state.profile && ` · ${state.profile}`]);
  const hasSeveralConfigs = new Set(hubs?.map((hub) => hub.config)).size > 1;
  const option = (hub) =>
    h("option", { key: hub.id, value: hub.id }, hubName(hub), hasSeveralConfigs && ` · ${hub.config ?? "no config"}`);
  const onchange = (event) => chooseHub(event.target.value);
  patch(
    $("#hubs"),
    hubs?.length > 0 &&
      h("label", count(hubs.length, "running hub"), h("select", { value: session.hub, onchange }, hubs.map(option))),
  );
  drawLink();
}

function drawLink() {
  let word = state ? "live" : hubs?.length === 0 ? "no hub" : "connecting";
  if (state && failure) word = "reconnecting";
  else if (state && Date.now() - heardAt > STALE_AFTER) word = "stale";
  patch($("#link"), word);
  $("#link").className = `state ${toneOf(word)}`;
  const isStale = Boolean(state) && word !== "live";
  const why = failure?.status ? failure.message : "The hub does not answer.";
  $("main").classList.toggle("stale", isStale);
  patch(
    $("#stale"),
    isStale ? `${why} This is how things stood at ${moment(heardAt / 1000)}.` : failure && !hubs && why,
  );
}

/** Nothing that was shown under other rights, or of another hub, may stay. */
function forgetWhatWasShown() {
  forgetAll();
  forgetCards();
  patch($("#view"), []);
}

function chooseHub(id) {
  // What a dialog asks was meant for the hub before.
  if (session.hub) for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  session.hub = id;
  sessionStorage.setItem(CHOSEN_HUB, id);
  state = failure = null;
  forgetWhatWasShown();
  forgetTrials();
  if (id) followState();
  draw();
}

let following = 0;

async function followState() {
  const mine = ++following;
  const rightsOf = (one) => JSON.stringify([one.caller, one.profile, one.oversees, one.operates]);
  while (mine === following && (!hubs || session.hub)) {
    const { secret } = session;
    const answer = await get("state", { wait: state && !failure && 1 }).catch((error) => error);
    if (mine !== following) return;
    if (answer instanceof Error) {
      await recover(answer);
      continue;
    }
    if (secret && secret === session.secret && !answer.unlocked) session.secret = null; // The hub has restarted.
    if (state && rightsOf(state) !== rightsOf(answer)) forgetWhatWasShown();
    state = answer;
    heardAt = Date.now();
    failure = null;
    refresh();
    draw();
  }
}

async function followHubs() {
  for (;;) {
    const answer = await get("hubs", { wait: hubs && 1 }).catch((error) => error);
    if (answer instanceof Error) {
      await recover(answer);
      continue;
    }
    hubs = answer.hubs;
    if (!hubs) return followState();
    if (!hubs.some((hub) => hub.id === session.hub)) {
      const chosen =
        hubs.find((hub) => hub.id === sessionStorage.getItem(CHOSEN_HUB)) ?? hubs.find((hub) => !hub.error) ?? hubs[0];
      if (chosen && session.hub) toast(`The hub that was shown has stopped. This is ${hubName(chosen)}.`);
      if (chosen || session.hub) chooseHub(chosen?.id ?? null);
    }
    draw();
  }
}

async function recover(error) {
  if (error.status === 401 || (error.status === 403 && hasToken())) {
    const fault = hasToken() ? error.message : "";
    forgetToken();
    if (state) location.reload(); // Nothing of one caller's stays for the next.
    $("#link").hidden = true;
    await askForToken(fault);
    $("#link").hidden = false;
    return;
  }
  failure = error;
  draw();
  await pause(1500);
}

let shownAt = route();

addEventListener("hashchange", () => {
  const now = route();
  letGo();
  draw();
  if (now.view !== shownAt.view || now.id !== shownAt.id || now.query.before !== shownAt.query.before) scrollTo(0, 0);
  if (now.view === "tools" && now.id && now.id !== shownAt.id)
    $("#trial form :is(input, textarea, select)")?.focus({ preventScroll: true });
  else if (document.activeElement === document.body) $("main").focus({ preventScroll: true }); // The link has gone.
  shownAt = now;
});

const THEME = "requisite-hub theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";
$("#theme").onclick = () => {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
};
$("#lock").onclick = () => {
  if (!session.secret) return unlock();
  session.secret = null;
  draw();
};
$("#sign-out").onclick = () => {
  forgetToken();
  location.reload();
};

onChange(draw);
setInterval(drawLink, 500);
followHubs();
