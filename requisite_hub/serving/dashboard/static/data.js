// What the page has been told. A view asks for what it needs as it is drawn, and that is then kept up to date.

import { get } from "./api.js";

const slots = new Map();
let draw = () => {};

export const onChange = (callback) => (draw = callback);
export const redraw = () => draw();

/**
 * Returns the last answer to a request as `{value, error, key}`. While a changed query is on its way, the answer to
 * the one before stays, unless `fresh` is set. `every` is the least number of seconds between requests.
 */
export function live(name, path, query = {}, { every = 0, fresh = false } = {}) {
  const key = JSON.stringify(query);
  let slot = slots.get(name);
  if (slot?.key !== key) {
    slot = { path, query, key, answer: fresh ? {} : (slot?.answer ?? {}) };
    slots.set(name, slot);
    load(name, slot);
  }
  Object.assign(slot, { every, wanted: true });
  return slot.answer;
}

async function load(name, slot) {
  slot.loading = true;
  try {
    slot.answer = { value: await get(slot.path, slot.query), key: slot.key };
  } catch (error) {
    // Without a status the hub was not reached, which the page says as a whole.
    if (error.status) slot.answer = { error: error.message, key: slot.key };
  }
  slot.loading = false;
  slot.loadedAt = performance.now();
  if (slots.get(name) === slot) redraw();
}

/** Asks again for all that was drawn since the last time, and forgets the rest. */
export function refresh({ now = false } = {}) {
  for (const [name, slot] of slots) {
    const isDue =
      now || slot.answer.error || !slot.answer.value || performance.now() - slot.loadedAt >= slot.every * 1000;
    if (!slot.wanted) slots.delete(name);
    else if (isDue && !slot.loading) load(name, slot);
    if (!now) slot.wanted = false;
  }
}

export const forgetAll = () => slots.clear();
