// Trying one tool: its form, the call, the approval that the call may wait for, and the result.

import { post, session } from "./api.js";
import { cardsOf } from "./approvals.js";
import { redraw } from "./data.js";
import { unlock } from "./dialogs.js";
import { build, h } from "./dom.js";
import { FormFault, form, json, report } from "./form.js";
import { resultOf } from "./result.js";
import { isObject, same } from "./schema.js";

const CALLS_OTHERS = ["hub_call", "hub_code", "hub_run"];
const CANNOT_SHOW = "The form cannot show all of this JSON as it stands, so it stays as JSON. You can call with it.";

export class Trial {
  constructor(tool) {
    this.tool = tool;
    this.fields = form(tool.inputSchema ?? {});
    this.fault = build(h("p.fault", { role: "alert" }));
    const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && this.call(event);
    this.raw = build(
      h("textarea.json", {
        rows: 6,
        "aria-label": "Arguments as JSON",
        spellcheck: "false",
        onkeydown: (event) => void onkeydown(event),
      }),
    );
    this.asJson = build(h("input", { type: "checkbox", onchange: () => this.switchEditor() }));
    this.calling = null;
    this.result = null;
    this.waitingNow = [];
    this.waitedBefore = null;
    this.runsNow = [];
    this.ranBefore = null;
  }

  /** What was typed is kept. If the form has no place for it any more, it is kept as JSON. */
  redefine(tool) {
    const isSameForm = same(tool.inputSchema, this.tool.inputSchema);
    this.tool = tool;
    if (isSameForm || this.asJson.checked) return;
    this.fault.textContent = "The tool's arguments have changed. Tick and untick “Edit as JSON” for the new form.";
  }

  readJson() {
    const value = json(this.raw, "The arguments");
    if (!isObject(value)) throw new FormFault("The arguments must be a JSON object, such as {}.", this.raw);
    return value;
  }

  switchEditor() {
    this.fault.textContent = "";
    try {
      if (this.asJson.checked) this.raw.value = JSON.stringify(this.fields.read({ draft: true }), null, 2);
      else this.fields = this.formOfJson();
    } catch (error) {
      this.asJson.checked = !this.asJson.checked;
      report(error instanceof FormFault ? error : new Error(CANNOT_SHOW), this.fault);
    }
    redraw();
  }

  formOfJson() {
    const value = this.readJson();
    const fields = form(this.tool.inputSchema ?? {}, value);
    if (!same(fields.read({ draft: true }), value)) throw new FormFault(CANNOT_SHOW, this.raw);
    return fields;
  }

  async call(event) {
    event.preventDefault();
    if (this.calling) return;
    this.fault.textContent = "";
    let given;
    try {
      given = this.asJson.checked ? this.readJson() : this.fields.read();
    } catch (error) {
      this.result = null; // It would pass for the answer to this.
      redraw();
      return report(error, this.fault);
    }
    if (this.tool.permission !== "read_only" && !(await unlock())) return;
    const calling = (this.calling = new AbortController());
    this.waitedBefore = new Set(this.waitingNow.map(({ key }) => key));
    this.ranBefore = new Set(this.runsNow.map(({ id }) => id));
    this.result = null;
    redraw();
    try {
      this.result = resultOf(
        await post("call", { name: this.tool.name, arguments: given }, { signal: calling.signal }),
      );
    } catch (error) {
      const lost = calling.signal.aborted ? "Cancelled." : "The hub did not answer.";
      this.result = h("p.fault", error.status ? error.message : `${lost} The call may have taken effect.`);
    }
    this.calling = null;
    redraw();
  }

  /** The visitor's other calls and runs may be waiting too, and must not be approved in the belief that they are this. */
  mayHaveAsked({ key, caller, run, tool, hub }, state, runs) {
    if (!this.waitedBefore || this.waitedBefore.has(key)) return false;
    if (caller !== state.caller || hub !== session.hub) return false;
    const { name } = this.tool;
    if (CALLS_OTHERS.includes(name)) return Boolean(this.calling);
    if (!run) return Boolean(this.calling) && tool === name;
    return !this.ranBefore.has(run) && runs.some((one) => one.id === run && one.name === name);
  }

  draw({ state, waiting, runs }) {
    this.waitingNow = waiting;
    this.runsNow = runs.value?.runs ?? [];
    const asked = waiting.filter((one) => this.mayHaveAsked(one, state, this.runsNow));
    const actions = [
      h("label.check", this.asJson, "Edit as JSON"),
      h(
        "span",
        { "data-list": "queue" },
        this.calling && h("button", { type: "button", onclick: () => this.calling?.abort() }, "Cancel"),
      ),
      h("button.primary", "Call"),
    ];
    const editor = this.asJson.checked
      ? this.raw
      : this.fields.isEmpty
        ? h("small", "It names no arguments.")
        : this.fields.element;
    const isPending = state.calls.some(
      (call) => call.tool === this.tool.name && call.caller === state.caller && call.outcome === "pending",
    );
    const progress = asked.length
      ? "It waits for your answer, above."
      : isPending
        ? "It waits for someone's answer."
        : "Calling…";
    return [
      h("form.padded", { onsubmit: (event) => void this.call(event) }, editor, h("div.actions", actions), this.fault),
      cardsOf(asked),
      h("div.padded", { id: "result", "aria-live": "polite" }, this.calling ? h("small", progress) : this.result),
    ];
  }
}
