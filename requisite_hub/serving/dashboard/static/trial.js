// "Try a tool".

import { get, post, unlock } from "./api.js";
import { $, duration, h, pretty, put, state } from "./dom.js";
import { form, json } from "./form.js";

const GROUPS = { read_only: "Read only", mutating: "May change things", dangerous: "Dangerous" };
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const LONGEST = 200_000; // characters of one block
let tools = new Map(), version = null, chosen = null, fields = null, calling = null;

export async function showTools(hub) {
  if (hub.tools === version) return;
  tools = new Map((await get("tools")).tools.map((tool) => [tool.name, tool]));
  version = hub.tools;
  const groups = Object.entries(GROUPS).map(([permission, label]) => {
    const members = [...tools.values()].filter((tool) => tool.permission === permission);
    return members.length > 0 && h("optgroup", { label }, members.map(({ name }) => h("option", { value: name }, name)));
  });
  put($("#tool"), groups);
  if (tools.has(chosen?.name)) $("#tool").value = chosen.name;
  if (JSON.stringify(tools.get($("#tool").value)) !== JSON.stringify(chosen)) choose();
}

function choose() {
  calling?.abort();
  chosen = tools.get($("#tool").value);
  fields = form(chosen?.inputSchema ?? {});
  $("#about").textContent = chosen ? (chosen.description ?? "") : "Your profile allows no tools.";
  $("#call").disabled = !chosen;
  $("#as-json").checked = false;
  put($("#fields"), fields.rows);
  put($("#result"));
  switchEditor();
}

function switchEditor() {
  const raw = $("#as-json").checked;
  $("#raw").hidden = !raw;
  $("#fields").hidden = raw;
  try {
    $("#raw").value = JSON.stringify(fields.read(), null, 2);
  } catch {
    $("#raw").value = "{}";
  }
}

const text = (words) => h("pre", words.length > LONGEST ? `${words.slice(0, LONGEST)}\n… ${words.length} characters in all` : words);

function block(content) {
  if (content?.type === "text") return text(String(content.text));
  if (content?.type === "image" && PICTURE.test(content.mimeType))
    return h("img", { src: `data:${content.mimeType};base64,${content.data}`, alt: "An image from the tool" });
  return text(pretty(content));
}

function outcome({ result, source, seconds }) {
  const blocks = Array.isArray(result.content) ? result.content : [], structured = result.structuredContent;
  return [
    h("div.line", state(result.isError ? "error" : "ok"), h("code.grow.faint", String(source ?? "")), h("small", duration(seconds))),
    blocks.map(block),
    structured != null && h("details", { open: !blocks.length }, h("summary", "Structured result"), text(pretty(structured))),
  ];
}

async function call(event) {
  event.preventDefault();
  const mine = new AbortController();
  try {
    const asked = { name: chosen.name, arguments: $("#as-json").checked ? json($("#raw").value, "This") : fields.read() };
    if (chosen.permission !== "read_only" && !(await unlock())) return;
    calling = mine;
    $("#call").disabled = true;
    $("#stop").hidden = false;
    put($("#result"), h("small", "Calling…"));
    put($("#result"), outcome(await post("call", asked, { signal: mine.signal })));
  } catch (error) {
    put($("#result"), h("p.fault", mine.signal.aborted ? "Cancelled. The call may have taken effect." : error.message));
  } finally {
    $("#stop").hidden = true;
    $("#call").disabled = !chosen;
  }
}

$("#tool").onchange = choose;
$("#as-json").onchange = switchEditor;
$("#stop").onclick = () => calling?.abort();
$("#trial form").onsubmit = call;
