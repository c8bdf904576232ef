// Asking the visitor for their token, the secret or a confirmation, and telling them how an action went.

import { post, sendable, session, setToken } from "./api.js";
import { redraw, refresh } from "./data.js";
import { $ } from "./dom.js";

const closed = (dialog) => new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));

export function askForToken(fault) {
  const form = $("#sign-in");
  form.querySelector(".fault").textContent = fault;
  form.hidden = false;
  form.token.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      setToken(form.token.value);
      form.reset();
      form.hidden = true;
      resolve();
    };
  });
}

/** Returns whether the page is unlocked, after asking for the secret if it was not. */
export async function unlock() {
  if (session.secret) return true;
  const dialog = $("#unlock");
  const form = dialog.querySelector("form");
  const fault = form.querySelector(".fault");
  fault.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    const secret = sendable(form.secret.value);
    try {
      await post("unlock", {}, { secret });
      session.secret = secret;
      dialog.close();
    } catch (error) {
      fault.textContent = error.message;
    }
  };
  dialog.showModal();
  await closed(dialog);
  form.reset();
  redraw();
  return session.secret !== null;
}

/** The focus starts on the button that does nothing. */
export async function confirm({ title, text, yes }) {
  const dialog = $("#confirm");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = text;
  const button = dialog.querySelector(".danger");
  button.textContent = yes;
  button.onclick = () => dialog.close("yes");
  dialog.returnValue = "";
  dialog.showModal();
  await closed(dialog);
  return dialog.returnValue === "yes";
}

/** Does something that needs the secret, and returns whether it was done. */
export async function act(path, body, { done, hub = session.hub } = {}) {
  if (!(await unlock())) return false;
  try {
    await post(path, body, { hub });
  } catch (error) {
    toast(error.status ? error.message : "The hub did not answer, so this may or may not have been done.");
    return false;
  }
  if (done) toast(done);
  refresh({ now: true });
  return true;
}

let hiding;

export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#toast").textContent = ""), 6000);
}

for (const button of document.querySelectorAll("dialog .close"))
  button.onclick = () => button.closest("dialog").close();
