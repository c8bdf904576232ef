// Talks to the hub, and holds the token and the secret. Every address is relative, so any prefix works.

const TOKEN = `requisite-hub token ${location.pathname}`;
const READ_TIMEOUT = 20_000;

export const session = {
  secret: null, // In memory alone: a reload locks the page again.
  hub: null, // Which hub `requisite-hub dashboard` is to ask.
};

/** In the hub's answers, a number keeps its digits where a JavaScript number would lose some. */
function parse(text) {
  return JSON.parse(text, (_, value, about) => {
    if (typeof value !== "number" || !about?.source) return value;
    const digits = about.source.replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
    const isLost = digits > 17 || !Number.isFinite(value) || (Number.isInteger(value) && !Number.isSafeInteger(value));
    return isLost ? JSON.rawJSON(about.source) : value;
  });
}

/** In what a person typed, every number stays as it was written. */
export function parseTyped(text) {
  return JSON.parse(text, (_, value, about) => {
    if (typeof value !== "number" || String(value) === about?.source) return value;
    if (about?.source) return JSON.rawJSON(about.source);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER)
      throw new RangeError("This browser cannot send so long a number exactly.");
    return value;
  });
}

async function request(path, query, { secret = session.secret, hub = session.hub, ...options }) {
  const headers = { "X-Requisite-Hub": "dashboard", "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  if (secret) headers["X-Requisite-Hub-Secret"] = secret;
  const given = new URLSearchParams(Object.entries({ ...query, hub }).filter(([, value]) => value));
  const response = await fetch(`api/${path}?${given}`, { ...options, headers });
  const isJson = response.headers.get("content-type")?.includes("json");
  const body = isJson ? parse(await response.text()) : {};
  if (response.ok && isJson) return body;
  throw Object.assign(new Error(body.error ?? `The hub answered ${response.status}.`), { status: response.status });
}

export const get = (path, query = {}) => request(path, query, { signal: AbortSignal.timeout(READ_TIMEOUT) });
export const post = (path, body, options) =>
  request(path, {}, { method: "POST", body: JSON.stringify(body), ...options });

/** A header cannot hold the rest, and pasting often brings some along. */
export const sendable = (text) => text.replace(/[^ -~]/g, "").trim();

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const setToken = (text) => sessionStorage.setItem(TOKEN, sendable(text).replace(/^Bearer +/i, ""));
