// Turns a JSON Schema into controls. What was typed is either read as it stands, or refused with a message.
// Each control is `{element, read}`. `read` gives undefined for one that was left blank.

import { parseTyped } from "./api.js";
import { build, h } from "./dom.js";
import { isObject, simplified } from "./schema.js";

const DEEPEST = 5; // A schema may refer to itself.
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
let made = 0;

/** Names the control to go to. */
export class FormFault extends Error {
  constructor(message, element) {
    super(message);
    this.element = element;
  }
}

/** `read({draft: true})` does not mind a required field that is blank. */
export function form(schema, value = {}) {
  const { element, read } = fields(simplified(schema, schema), { root: schema, depth: 0 }, value);
  return { element, isEmpty: !element.children.length, read: (options = {}) => read({ ...options, required: true }) };
}

/** Shows why a form was not sent, and goes to the field. */
export function report(error, fault) {
  fault.textContent = error.message;
  error.element?.focus();
}

export function json(element, label) {
  try {
    return parseTyped(element.value);
  } catch (error) {
    if (error instanceof RangeError) throw new FormFault(error.message, element);
    throw new FormFault(`${label} must be JSON. Put text in double quotes.`, element);
  }
}

/** Enter sends the form, as it does from any other field. Shift and Enter begins a new line. */
function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form?.requestSubmit();
}

function control(schema, place, value) {
  const attributes = { ...place.attributes, placeholder: schema.default == null ? null : shown(schema.default) };
  const options = Array.isArray(schema.enum) ? schema.enum : "const" in schema ? [schema.const] : null;
  if (options) return choice(options, schema.enumNames, attributes, value);
  if (schema.type === "boolean") return choice([true, false], ["yes", "no"], attributes, value);
  if (schema.type === "string") {
    const element = build(h("textarea", { ...attributes, rows: 1, onkeydown: sendOnEnter }));
    element.value = typeof value === "string" ? value : "";
    return { element, read: () => element.value || undefined };
  }
  if (schema.type === "integer" || schema.type === "number") return numeric(schema, place.label, attributes, value);
  if (place.depth < DEEPEST && schema.type === "array" && isObject(schema.items)) return list(schema, place, value);
  if (place.depth < DEEPEST && Object.keys(schema.properties ?? {}).length) return fields(schema, place, value);
  const placeholder = attributes.placeholder ?? "JSON";
  const element = build(
    h("textarea.json", { ...attributes, placeholder, rows: 1, spellcheck: "false", onkeydown: sendOnEnter }),
  );
  element.value = value === undefined ? "" : JSON.stringify(value);
  return { element, read: () => (element.value.trim() ? json(element, place.label) : undefined) };
}

/** It is a text box, since a number box reads whatever it cannot parse as blank. */
function numeric(schema, label, attributes, value) {
  const element = build(h("input", { ...attributes, autocomplete: "off" }));
  element.value = value === undefined ? "" : JSON.stringify(value);
  function read() {
    const text = element.value.trim();
    if (!text) return undefined;
    if (schema.type === "integer" && !/^-?(0|[1-9]\d*)$/.test(text))
      throw new FormFault(`${label} must be a whole number, such as 12, and “${text}” is not.`, element);
    if (!NUMBER.test(text) || (schema.type === "number" && !Number.isFinite(Number(text))))
      throw new FormFault(`${label} must be a number, such as 2.5, and “${text}” is not.`, element);
    return parseTyped(text);
  }
  return { element, read };
}

function choice(values, names, { placeholder, ...attributes }, value) {
  // Empty text would look like no choice, and 1 like "1".
  const isAmbiguous = new Set(["", ...values.map(shown)]).size <= values.length;
  const label = isAmbiguous ? JSON.stringify : shown;
  const options = values.map((one, index) =>
    h("option", typeof names?.[index] === "string" ? names[index] : label(one)),
  );
  const blank = h("option", placeholder ? `(default: ${placeholder})` : "");
  const element = build(h("select", attributes, blank, options));
  element.selectedIndex = values.findIndex((one) => JSON.stringify(one) === JSON.stringify(value)) + 1;
  return { element, read: () => values[element.selectedIndex - 1] };
}

function fields(schema, place, value) {
  const members = Object.entries(isObject(schema.properties) ? schema.properties : {}).map(([name, written]) => {
    const isRequired = [schema.required].flat().includes(name);
    return field(
      name,
      simplified(written, place.root),
      isRequired,
      place,
      isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined,
    );
  });
  function read({ draft, required }) {
    const isUsed = required || members.some((member) => member.read({ draft: true }) !== undefined);
    if (!isUsed) return undefined;
    const values = members.map((member) => [member.name, draft ? member.read({ draft }) : member.readChecked()]);
    return Object.fromEntries(values.filter(([, one]) => one !== undefined));
  }
  const group = place.depth ? { role: "group", "aria-label": place.label } : {};
  return {
    element: build(
      h(
        "div.fields",
        group,
        members.map((member) => member.row),
      ),
    ),
    read,
  };
}

function field(name, schema, isRequired, { root, depth }, value) {
  const id = `field-${++made}`;
  const label = typeof schema.title === "string" && schema.title.trim() ? schema.title : name;
  const about = typeof schema.description === "string" && h("small.about", { id: `${id}-about` }, schema.description);
  const attributes = { id, "aria-required": isRequired && "true", "aria-describedby": about && `${id}-about` };
  const { element, read } = control(schema, { root, depth: depth + 1, label, attributes }, value);
  function readChecked() {
    const given = read({ required: isRequired });
    if (!isRequired || (given !== undefined && !(schema.type === "string" && !given.trim?.()))) return given;
    if (given === undefined && schema.default != null) return schema.default;
    throw new FormFault(`${label} is required. Fill it in.`, element);
  }
  const isRenamed = label.toLowerCase().replaceAll(" ", "_") !== name.toLowerCase();
  const note = [isRenamed && name, schema.type, isRequired && "required"].filter((word) => typeof word === "string");
  const caption = element.id ? h("label", { for: id }, label) : h("b", label);
  return {
    name,
    read,
    readChecked,
    row: h("div.field", h("div", caption, " ", h("small", note.join(" · "))), element, about),
  };
}

function list(schema, { root, depth, label }, value) {
  const items = simplified(schema.items, root);
  const entries = new Set();
  function add(one) {
    const place = { root, depth: depth + 1, label: `${label} item`, attributes: { "aria-label": `${label} item` } };
    const entry = control(items, place, one);
    function remove() {
      entries.delete(entry);
      row.remove();
      adding.focus();
    }
    const row = build(h("div.entry", entry.element, h("button.small", { type: "button", onclick: remove }, "Remove")));
    entries.add(entry);
    adding.before(row);
    return row;
  }
  function read({ draft, required }) {
    if (!entries.size) return required || (Array.isArray(value) && !value.length) ? [] : undefined;
    const values = [...entries].map((entry) => entry.read({ draft, required: true }));
    const blank = [...entries][values.indexOf(undefined)];
    if (blank && !draft) throw new FormFault(`${label} has a blank item. Fill it in, or remove it.`, blank.element);
    return values.filter((one) => one !== undefined);
  }
  const onclick = () => add().querySelector("input, select, textarea")?.focus();
  const adding = build(h("button.small", { type: "button", onclick, "aria-label": `Add to ${label}` }, "Add"));
  const element = build(h("div.fields", { role: "group", "aria-label": label }, adding));
  if (Array.isArray(value)) value.forEach(add);
  return { element, read };
}
