// Turns a JSON Schema into controls. Each is `{element, read}`, and `read` gives undefined for "left out".

import { parse } from "./api.js";
import { h } from "./dom.js";

const DEEPEST = 5; // A schema may refer to itself.
const isObject = (value) => value?.constructor === Object;
const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Follows local references, and takes "this or null" as "this". */
function simplified(schema, root) {
  for (let turns = 0; isObject(schema) && turns < 20; turns++) {
    const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
    const choices = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((choice) => choice?.type !== "null");
    if (typeof $ref === "string" && $ref.startsWith("#")) {
      const steps = $ref.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
      schema = { ...steps.reduce((found, step) => found?.[step], root), ...rest };
    } else if (choices.length === 1) schema = { ...choices[0], ...rest };
    else if (choices.length && choices.every((choice) => isObject(choice) && "const" in choice))
      return { ...rest, enum: choices.map((choice) => choice.const) };
    else {
      const types = [schema.type].flat().filter((type) => type !== "null");
      return { ...schema, type: types.length === 1 ? types[0] : undefined };
    }
  }
  return {};
}

export function form(schema) {
  const { element, read } = fields(simplified(schema, schema), schema, 0, true);
  return { rows: [...element.children], read };
}

function control(schema, root, name, depth, required) {
  const placeholder = schema.default == null ? null : shown(schema.default);
  const options = Array.isArray(schema.enum) ? schema.enum : "const" in schema ? [schema.const] : null;
  if (options || schema.type === "boolean") return choice(options ?? [true, false], name, placeholder);
  if (schema.type === "string") {
    const element = h("textarea", { rows: 1, "aria-label": name, placeholder });
    return { element, read: () => element.value || (required ? "" : undefined) };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const element = h("input", { type: "number", step, "aria-label": name, placeholder });
    const read = () => (/^-?[1-9]\d*$/.test(element.value) ? parse(element.value) : element.valueAsNumber);
    return { element, read: () => (element.value === "" ? undefined : read()) };
  }
  if (depth < DEEPEST && isObject(schema.properties) && Object.keys(schema.properties).length)
    return fields(schema, root, depth, required);
  if (depth < DEEPEST && schema.type === "array" && isObject(schema.items) && !schema.prefixItems)
    return list(simplified(schema.items, root), root, name, depth, required);
  const element = h("textarea.json", { rows: 1, "aria-label": name, placeholder: placeholder ?? "JSON" });
  return { element, read: () => (element.value.trim() ? json(element.value, name) : undefined) };
}

export function json(text, name) {
  try {
    return parse(text);
  } catch {
    throw new Error(`${name} must be JSON. Put text in double quotes.`);
  }
}

function choice(values, name, usual) {
  const options = values.map((value) => h("option", shown(value)));
  const element = h("select", { "aria-label": name }, h("option", usual ? `(default: ${usual})` : ""), options);
  return { element, read: () => values[element.selectedIndex - 1] };
}

function fields(schema, root, depth, required) {
  const members = Object.entries(isObject(schema.properties) ? schema.properties : {}).map(([name, written]) => {
    const member = simplified(written, root), needed = [schema.required].flat().includes(name);
    const { element, read } = control(member, root, name, depth + 1, needed && required);
    const note = [member.type, needed && "required"].filter((word) => typeof word === "string").join(", ");
    const about = typeof member.description === "string" && h("small", member.description);
    return { name, read, row: h("div.field", h("span", name, " ", h("small", note)), element, about) };
  });
  const read = () => {
    const given = members.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
    return given.length || required ? Object.fromEntries(given) : undefined;
  };
  return { element: h("div.fields", members.map(({ row }) => row)), read };
}

function list(items, root, name, depth, required) {
  const entries = new Set();
  const add = () => {
    const entry = control(items, root, `${name} item`, depth + 1, true);
    const remove = () => (entries.delete(entry), row.remove());
    const row = h("div.entry", entry.element, h("button.small", { type: "button", onclick: remove }, "Remove"));
    entries.add(entry);
    button.before(row);
    row.querySelector("input, select, textarea")?.focus();
  };
  const button = h("button.small", { type: "button", onclick: add, "aria-label": `Add to ${name}` }, "Add");
  const values = () => [...entries].map(({ read }) => read()).filter((value) => value !== undefined);
  return { element: h("div.fields", button), read: () => (entries.size || required ? values() : undefined) };
}
