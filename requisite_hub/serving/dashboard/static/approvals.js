// Calls and durable runs that wait for a person.

import { decide } from "./api.js";
import { $, count, h, pretty, toast } from "./dom.js";
import { form } from "./form.js";

const shown = new Map();

/** Rows are kept rather than redrawn, so that a half-filled answer survives an update. */
export function showApprovals({ approvals, waiting }) {
  const wanted = new Map([
    ...approvals.map((one) => [one.id, () => call(one)]),
    ...waiting.flatMap((run) => run.waiting_for.map((one) => [`${run.id} ${one.id}`, () => question(run, one)])),
  ]);
  const before = [...shown.keys()].join();
  for (const [key, element] of shown) if (!wanted.has(key)) (element.remove(), shown.delete(key));
  for (const [key, build] of wanted) if (!shown.has(key)) shown.set(key, $("#approvals .body").appendChild(build()));
  if ([...shown.keys()].join() !== before) settle();
  $("#approvals").hidden = !shown.size;
  document.title = shown.size ? `${count(shown.size, "approval")} · requisite-hub` : "requisite-hub";
}

let settling;

/** A row may have just slid under the pointer. A click that was meant for another must not approve it. */
function settle() {
  const disable = (disabled) => $("#approvals").querySelectorAll("button").forEach((one) => (one.disabled = disabled));
  disable(true);
  clearTimeout(settling);
  settling = setTimeout(disable, 600, false);
}

const item = (name, who, details, ...buttons) =>
  h("div.item.approval", h("div", h("h3", name), h("small", who)), details, h("div.actions", buttons));
const button = (label, onclick, primary) => h(primary ? "button.primary" : "button", { onclick }, label);

function call({ id, tool, caller, run_id, arguments: given }) {
  const say = (verdict) => () => decide("approval", id, verdict);
  return item(
    tool,
    run_id ? `${caller}, in run ${run_id}` : caller,
    h("pre", pretty(given)),
    button("Deny", say("deny")),
    run_id && button("For this run", say("run")),
    button("Approve", say("approve"), true),
  );
}

function question(run, { id, kind, name, message, schema, arguments: given }) {
  const who = `${run.caller}, in ${run.name} ${run.id}`;
  const say = (verdict, answer) => () => decide("run", run.id, verdict, { question: id, answer });
  if (kind === "approval")
    return item(
      name,
      who,
      h("pre", pretty(given)),
      button("Deny", say("deny")),
      button("For this run", say("approve", { rest_of_run: true })),
      button("Approve", say("approve"), true),
    );
  const fields = form(schema);
  function answer() {
    try {
      say("approve", fields.read())();
    } catch (error) {
      toast(error.message);
    }
  }
  const details = h("div.fields", h("p", message), fields.rows);
  return item(name, who, details, button("Deny", say("deny")), button(fields.rows.length ? "Answer" : "Approve", answer, true));
}
