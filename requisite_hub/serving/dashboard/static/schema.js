// Reads as much of a JSON Schema as a form needs.

// It goes by the prototype, since JSON may have a key called "constructor".
export const isObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;

/** Follows local references, and takes "this or null" as "this". A choice of constants gets `enum` and `enumNames`. */
export function simplified(schema, root) {
  for (let turns = 0; isObject(schema) && turns < 20; turns++) {
    const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
    const choices = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((choice) => choice?.type !== "null");
    if (typeof $ref === "string" && $ref.startsWith("#")) {
      const steps = $ref
        .split("/")
        .slice(1)
        .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
      const { title, ...target } = steps.reduce((found, step) => found?.[step], root) ?? {}; // Its title names a type.
      schema = { ...target, ...rest };
    } else if (choices.length && choices.every((choice) => isObject(choice) && "const" in choice)) {
      return { ...rest, enum: choices.map((choice) => choice.const), enumNames: choices.map((choice) => choice.title) };
    } else if (choices.length === 1) {
      schema = { ...choices[0], ...rest };
    } else {
      const types = [schema.type].flat().filter((type) => type !== "null");
      return { ...schema, type: types.length === 1 ? types[0] : undefined };
    }
  }
  return {};
}

/** Whether two JSON values are the same, in whatever order their keys are. */
export function same(one, other) {
  const sorted = (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return JSON.stringify(one, sorted) === JSON.stringify(other, sorted);
}
