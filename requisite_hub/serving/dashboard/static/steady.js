// Keeps whatever is being pointed at where it is on the screen while the page is updated around it.

import { $ } from "./dom.js";

const TARGETS = "a, button, input, select, textarea, summary, label, [data-list] > *";
const TOUCH_LASTS = 2000; // milliseconds for which a finger counts as still pointing

const TIME_TO_NOTICE = 700;

let pointer = null;
let isTouch = false;
const movedAt = new WeakMap();
let above = 0; // Pixels of room added where the page could not scroll far enough.
let below = 0;

function notePointer({ clientX, clientY, pointerType }) {
  isTouch = pointerType === "touch";
  pointer = { x: clientX, y: clientY, until: isTouch ? performance.now() + TOUCH_LASTS : Infinity };
}

addEventListener("pointermove", notePointer);
addEventListener("pointerdown", notePointer);
document.documentElement.addEventListener("mouseleave", () => (pointer = null));

/** For when the visitor has asked for something else to be shown. */
export function letGo() {
  pointer = null;
  makeRoom(0, 0);
}

function pointedAt() {
  if (!pointer || performance.now() > pointer.until) return null;
  return document.elementFromPoint(pointer.x, pointer.y)?.closest(`main :is(${TARGETS})`) ?? null;
}

function makeRoom(top, bottom) {
  above = top;
  below = bottom;
  Object.assign($("main").style, { marginTop: `${top}px`, marginBottom: `${bottom}px` });
}

/** A finger cannot be seen coming, so a card may slide under one that was meant for another. */
export const slidUnderFinger = (card) => isTouch && performance.now() - movedAt.get(card) < TIME_TO_NOTICE;

const placesOfCards = () =>
  new Map([...document.querySelectorAll(".approval")].map((card) => [card, card.getBoundingClientRect().top]));

/** Calls `update` with the elements in use, and then scrolls by as much as it has moved the one pointed at. */
export function steadily(update) {
  const before = placesOfCards();
  holdStill(update);
  for (const [card, top] of placesOfCards())
    if (!(Math.abs(top - before.get(card)) < 1)) movedAt.set(card, performance.now());
}

function holdStill(update) {
  const pointed = pointedAt();
  const top = pointed?.getBoundingClientRect().top;
  update({ pointed, focused: document.querySelector("main :focus-visible") });
  if (!pointed?.isConnected) {
    if (above || below) makeRoom(0, 0);
    return;
  }
  const moved = () => pointed.getBoundingClientRect().top - top;
  if (Math.abs(moved()) < 0.5) return;
  if (moved() > 0) makeRoom(Math.max(above - moved(), 0), below);
  if (moved() > 0) {
    const spare = $("main").getBoundingClientRect().bottom + below - innerHeight;
    makeRoom(above, below + Math.max(moved() - spare, 0));
  }
  scrollBy(0, moved());
  if (moved() <= -0.5) makeRoom(above - moved(), below);
}
