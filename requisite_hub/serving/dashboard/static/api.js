// Talks to the hub, and holds the token and the secret. Every address is relative, so any prefix works.

import { $, toast } from "./dom.js";

const TOKEN = `requisite-hub token ${location.pathname}`;
let secret = null; // In memory alone: a reload locks the page again.

/** Integers beyond 2^53 keep their digits. */
export const parse = (text) =>
  JSON.parse(text, (_, value, about) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && about?.source ? JSON.rawJSON(about.source) : value,
  );

async function request(path, options) {
  const headers = { "X-Requisite-Hub": "dashboard", "Content-Type": "application/json" };
  const token = sessionStorage.getItem(TOKEN);
  if (token) headers.Authorization = `Bearer ${token}`;
  if (options.secret ?? secret) headers["X-Requisite-Hub-Secret"] = options.secret ?? secret;
  const response = await fetch(`api/${path}`, { ...options, headers });
  const isJson = response.headers.get("content-type")?.includes("json");
  const body = isJson ? parse(await response.text()) : {};
  if (response.ok && isJson) return body;
  throw Object.assign(new Error(body.error ?? `The hub answered ${response.status}.`), { status: response.status });
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`, {});
export const post = (path, body, options) => request(path, { method: "POST", body: JSON.stringify(body), ...options });

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export function askForToken(fault) {
  const form = $("#sign-in");
  form.querySelector(".fault").textContent = fault;
  form.hidden = false;
  form.token.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN, sendable(form.token.value).replace(/^Bearer +/i, ""));
      form.reset();
      form.hidden = true;
      resolve();
    };
  });
}

/** A header cannot hold the rest, and pasting often brings some along. */
const sendable = (text) => text.replace(/[^ -~]/g, "").trim();

export const isUnlocked = () => secret !== null;

export function setSecret(value) {
  secret = value;
  $("#lock").textContent = value === null ? "Unlock" : "Lock";
}

/** Whether the page is unlocked, after asking for the secret if it was not. */
export async function unlock() {
  if (isUnlocked()) return true;
  const dialog = $("#unlock"), form = dialog.querySelector("form"), fault = form.querySelector(".fault");
  fault.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = sendable(form.secret.value);
    try {
      await post("unlock", {}, { secret: given });
      setSecret(given);
      dialog.close();
    } catch (error) {
      fault.textContent = error.message;
    }
  };
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  form.reset();
  return isUnlocked();
}

export async function decide(path, id, verdict, more) {
  if (await unlock()) await post(path, { id, verdict, ...more }).catch((error) => toast(error.message));
}
