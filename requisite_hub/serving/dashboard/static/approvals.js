// Calls and runs that wait for a person. A card is made once, so a half-filled answer outlasts every update.

import { session } from "./api.js";
import { act, confirm, toast } from "./dialogs.js";
import { build, h } from "./dom.js";
import { form, report } from "./form.js";
import { pretty, unmasked } from "./format.js";
import { link } from "./parts.js";
import { address } from "./route.js";
import { same } from "./schema.js";
import { slidUnderFinger } from "./steady.js";

const cards = new Map();

/** Returns all that waits for the visitor, each as `{key, caller, run, tool, hub, make}`, oldest first. */
export function waitingFor(state, hubs, runs) {
  const calls = state.approvals.map((one) => waitingCall(one, session.hub, null));
  const others = (hubs ?? []).filter((hub) => hub.id !== session.hub);
  const elsewhere = others.flatMap((hub) => hub.approvals.map((one) => waitingCall(one, hub.id, hubName(hub))));
  const approvals = [...state.approvals, ...others.flatMap((hub) => hub.approvals)];
  const questions = [...runs].reverse().flatMap((run) => questionsOf(run, approvals));
  const all = [...calls, ...elsewhere, ...questions];
  const keys = new Set(all.map(({ key }) => key));
  for (const [key, element] of cards) if (!keys.has(key) && !element.isConnected) cards.delete(key);
  return all;
}

export const hubName = ({ host, folder, pid }) => [host ?? "hub", folder, `process ${pid}`].filter(Boolean).join(" · ");
export const forgetCards = () => cards.clear();

export function cardsOf(waiting) {
  for (const { key, make } of waiting) if (!cards.has(key)) cards.set(key, make());
  const order = new Map([...cards.keys()].map((key, index) => [key, index]));
  const keys = waiting.map(({ key }) => key).sort((a, b) => order.get(a) - order.get(b));
  return h(
    "div.waiting",
    { "data-list": "queue" },
    keys.map((key) => cards.get(key)),
  );
}

/** A plain run asks both in its hub and through the store. One card will do. */
export function questionsOf(run, approvals) {
  const isShown = ({ kind, name, arguments: given }) =>
    kind === "approval" &&
    !run.durable &&
    approvals.some((one) => one.run_id === run.id && one.tool === name && same(one.arguments, given));
  return run.waiting_for
    .filter((asked) => asked.answerable && !isShown(asked))
    .map((asked) => ({
      key: JSON.stringify([run.id, asked]),
      caller: run.caller,
      run: run.id,
      tool: asked.name,
      hub: session.hub,
      make: () => questionCard(run, asked),
    }));
}

function waitingCall(approval, hub, hubsName) {
  const { id, tool, caller, run_id } = approval;
  const who = [
    caller,
    run_id && [", in ", link(address("runs", run_id), `run ${run_id}`)],
    hubsName && `, on ${hubsName}`,
  ];
  const send = (verdict, more) => act("approval", { id, verdict, ...more }, { hub });
  const make = () => approvalCard({ ...approval, name: tool }, who, send, run_id && (() => send("run")));
  return { key: id, caller, run: run_id, tool, hub, make };
}

function questionCard(run, asked) {
  const who = [`${run.caller}, in `, link(address("runs", run.id), `${run.name} ${run.id}`)];
  const send = (verdict, more) => act("run", { id: run.id, question: asked.id, verdict, ...more });
  const answer = (content) => () => send("approve", { answer: content });
  const message = h("p.message", unmasked(asked.message));
  if (asked.kind === "approval") return approvalCard(asked, who, send, answer({ rest_of_run: true }));
  if (asked.kind === "outcome_unknown") {
    const choices = [
      ["Skip", "Skipped", answer({ then: "skip" })],
      ["Run it again", "Run again", answer({ then: "retry" })],
    ];
    return frame(`${asked.name} may have taken effect`, who, message, choices);
  }
  if (asked.kind === "question") return formCard(asked, who, message, send);
  const giveUp = async () => {
    const text = `${run.name} ${run.id} will end for good. What it has done stays done.`;
    return (await confirm({ title: "End this run?", text, yes: "End the run" })) && send("deny");
  };
  const yes = asked.kind === "changed" ? "Go on under the new definition" : "Try again";
  return frame(asked.name, who, message, [
    ["End the run", "Ended", giveUp],
    [yes, "Going on", answer({}), "primary"],
  ]);
}

function approvalCard({ name, source, arguments: given, approved_by }, who, send, forRestOfRun) {
  function onkeydown(event) {
    const isMeant = event.key === "Enter" && !event.isComposing && reason.value.trim();
    if (isMeant) reason.closest(".approval").querySelector(".actions button").click(); // The first is Deny.
  }
  const reason = build(
    h("input", { "aria-label": "Reason for denying", placeholder: "Reason for denying (optional)", onkeydown }),
  );
  const details = [
    source && source !== name && h("small", "Goes to ", h("code", unmasked(source)), " with these arguments:"),
    h("pre.whole", pretty(given)),
    approved_by && h("small", `Only a caller of the profile ${approved_by} can answer, and not the one who asked.`),
    reason,
  ];
  return frame(name, who, details, [
    ["Deny", "Denied", () => send("deny", { reason: reason.value })],
    forRestOfRun && ["For this run", "Approved", forRestOfRun],
    ["Approve", "Approved", () => send("approve"), "primary"],
  ]);
}

function formCard(asked, who, message, send) {
  const fields = form(asked.schema);
  const fault = build(h("p.fault", { role: "alert" }));
  function answer() {
    fault.textContent = "";
    try {
      return send("approve", { answer: fields.read() });
    } catch (error) {
      report(error, fault);
      return false;
    }
  }
  function onsubmit(event) {
    event.preventDefault();
    element.querySelector("button.primary").click();
  }
  const details = [message, h("form", { onsubmit }, fields.element, h("button", { hidden: true })), fault];
  const choices = [
    ["Decline", "Declined", () => send("deny")],
    [fields.isEmpty ? "Approve" : "Answer", "Answered", answer, "primary"],
  ];
  const element = frame(asked.name, who, details, choices);
  return element;
}

/** Each choice is a label, what the card says afterwards, what to do, and a class. */
function frame(title, who, details, choices) {
  const outcome = build(h("span.outcome", "No longer waiting"));
  let sending = false;
  function button([label, done, send, kind]) {
    async function onclick(event) {
      if (slidUnderFinger(event.target.closest(".approval")))
        return toast("This has only just moved here. Check it, and tap again.");
      if (sending) return;
      sending = true;
      if (await send()) outcome.textContent = done;
      sending = false;
    }
    return h("button", { type: "button", class: kind, onclick }, label);
  }
  const heading = h("div.who", h("h3", unmasked(title)), h("small", who), outcome);
  return build(
    h("article.approval", heading, h("div.details", details), h("div.actions", choices.filter(Boolean).map(button))),
  );
}
