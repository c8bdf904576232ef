// Numbers, times and JSON as people read them.

export const number = (value) => (value == null ? "–" : value.toLocaleString("en"));
export const count = (amount, thing) => `${number(amount)} ${thing}${amount === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds >= 5400) return `${(seconds / 3600).toFixed(1)} h`;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  const [value, unit] = seconds < 0.9995 ? [seconds * 1000, "ms"] : [seconds, "s"];
  return `${Number(value.toFixed(value < 1 ? 2 : value < 10 ? 1 : 0))} ${unit}`;
}

export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`;

/** A run has no cost if one of its models has no known price. */
export const cost = ({ cost_usd, tokens }) => (cost_usd != null ? dollars(cost_usd) : tokens ? "no price" : "–");

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const fullTime = (time) => FULL.format(time * 1000);

/** The time of day if that is today, and otherwise the day. */
export function moment(time) {
  const isToday = new Date(time * 1000).toDateString() === new Date().toDateString();
  return (isToday ? CLOCK : DAY).format(time * 1000);
}

/** Text in which characters that hide or reorder their neighbours show as escapes. */
export function unmasked(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => found.split("").map(escape).join(""));
}

export function pretty(value) {
  const short = JSON.stringify(value, null, 1).replace(/\n */g, " ");
  return unmasked(short.length <= 90 ? short : JSON.stringify(value, null, 2));
}

/** Whether each of the words is somewhere in the text. */
export function matches(words, text) {
  const folded = text.toLowerCase();
  return words
    .toLowerCase()
    .split(/\s+/)
    .every((word) => folded.includes(word));
}
