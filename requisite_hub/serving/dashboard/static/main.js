import { askForToken, forgetToken, get, hasToken, isUnlocked, setSecret, unlock } from "./api.js";
import { showApprovals } from "./approvals.js";
import { lastMinute, latest, showCalls } from "./calls.js";
import { $, count, dollars, draw, duration, h, toneOf } from "./dom.js";
import { showCapabilities, showServers } from "./health.js";
import { showRuns } from "./runs.js";
import { showTools } from "./trial.js";

function showLink(word) {
  Object.assign($("#link"), { textContent: word, className: `state ${toneOf(word)}` });
  $("main").classList.toggle("stale", word !== "live");
}

function showFigures(hub) {
  const servers = Object.values(hub.servers), capabilities = Object.values(hub.capabilities);
  const { calls, more } = lastMinute(hub.now);
  const times = calls.map((call) => call.seconds).sort((a, b) => a - b);
  const rank = (share) => duration(times[Math.ceil(share * times.length) - 1]);
  const failed = calls.filter((call) => toneOf(call.outcome) === "bad").length;
  const priced = hub.runs.filter((run) => run.cost_usd != null);
  const cost = priced.length ? priced.reduce((sum, run) => sum + run.cost_usd, 0) : null;
  const figures = [
    ["Capabilities served", capabilities.filter((one) => one.serving).length, `of ${capabilities.length}`],
    ["Servers up", servers.filter((one) => one.state !== "down").length, `of ${servers.length}`],
    ["Calls, last minute", `${calls.length}${more ? "+" : ""}`, `${failed} failed`],
    ["Median latency", rank(0.5), times.length ? `p95 ${rank(0.95)}` : ""],
    ["Cost", dollars(cost), count(priced.length, priced.length < hub.runs.length ? "priced run" : "run")],
  ];
  draw($("#figures"), figures, () =>
    figures.map(([label, value, note]) => h("div", h("dt", label), h("dd", value, h("small", note)))),
  );
}

async function show(hub) {
  $("main").hidden = $("#lock").hidden = false;
  $("#sign-out").hidden = !hasToken();
  $("#version").textContent = hub.version;
  draw($("#who"), [hub.caller, hub.profile], () => [h("b", hub.caller), hub.profile && ` · ${hub.profile}`]);
  draw($("#problems"), hub.problems, () => hub.problems.map((problem) => h("p.notice", problem)));
  showCalls(hub);
  showFigures(hub);
  showCapabilities(hub);
  showApprovals(hub);
  await Promise.all([showServers(hub), showRuns(hub), showTools(hub)]);
}

async function follow() {
  for (let first = true; ; ) {
    try {
      const wasUnlocked = isUnlocked();
      const hub = await get("state", first ? {} : { after: latest() });
      if (wasUnlocked && !hub.unlocked) setSecret(null); // The hub has restarted.
      first = false;
      showLink("live");
      await show(hub);
    } catch (error) {
      if (error.status === 401 || (error.status === 403 && hasToken())) {
        const fault = hasToken() ? error.message : "";
        forgetToken();
        if (!first) return location.reload(); // Nothing of one caller's stays for the next.
        $("#link").hidden = true;
        await askForToken(fault);
        $("#link").hidden = false;
      } else {
        console.error(error);
        showLink(error.status >= 400 && error.status < 500 ? error.message : "reconnecting");
        await new Promise((resolve) => setTimeout(resolve, 1500));
      }
    }
  }
}

const THEME = "requisite-hub theme", root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";
$("#theme").onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (root.dataset.theme = dark ? "light" : "dark"));
};
$("#lock").onclick = () => (isUnlocked() ? setSecret(null) : unlock());
$("#sign-out").onclick = () => {
  forgetToken();
  location.reload();
};
for (const button of document.querySelectorAll("dialog .close")) button.onclick = () => button.closest("dialog").close();
follow();
