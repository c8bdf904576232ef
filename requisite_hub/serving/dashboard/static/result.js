// What a tool returned, with pictures, sound and documents shown as what they are.

import { h } from "./dom.js";
import { duration, number, pretty } from "./format.js";
import { block, link, pill } from "./parts.js";
import { address } from "./route.js";

const PICTURE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/; // As an image, SVG runs no script and loads nothing.
const SOUND = /^audio\/[\w.+-]+$/;
const LONGEST = 200_000; // characters of one block

function text(words) {
  return block(
    words.length > LONGEST ? `${words.slice(0, LONGEST)}\n… ${number(words.length)} characters in all` : words,
  );
}

function media(mimeType, data) {
  const type = String(mimeType).split(";")[0].trim().toLowerCase();
  const src = `data:${type};base64,${data}`;
  if (PICTURE.test(type)) return h("img", { src, alt: "The picture that the tool returned" });
  if (SOUND.test(type)) return h("audio", { src, controls: true, "aria-label": "The sound that the tool returned" });
  return h(
    "small",
    `${number(Math.floor(String(data).replace(/=+$/, "").length * 0.75))} bytes of ${mimeType ?? "data"}, which cannot be shown here.`,
  );
}

const caption = ({ uri, mimeType }) => h("figcaption", h("code", String(uri)), mimeType && h("small", ` ${mimeType}`));

function content(item) {
  if (item?.type === "text") return text(String(item.text));
  if (item?.type === "image" || item?.type === "audio") return media(item.mimeType, item.data);
  if (item?.type === "resource_link")
    return h("figure", caption(item), h("small", `A link to ${item.title ?? item.name}`));
  const resource = item?.type === "resource" && item.resource;
  if (!resource) return text(pretty(item));
  return h(
    "figure",
    caption(resource),
    typeof resource.text === "string" ? text(resource.text) : media(resource.mimeType, resource.blob),
  );
}

export function resultOf({ result, source, seconds }) {
  const items = Array.isArray(result.content) ? result.content : [];
  const structured = result.structuredContent;
  const kind = result._meta?.["requisite-hub/error"]?.kind;
  const isUnfinished = typeof structured?.run_id === "string" && ["running", "waiting"].includes(structured.status);
  const outcome = result.isError ? String(kind ?? "error") : isUnfinished ? structured.status : "ok";
  return [
    h("div.line", pill(outcome), h("code.grow.faint", String(source ?? "")), h("small", duration(seconds))),
    typeof structured?.run_id === "string" &&
      h("p", link(address("runs", structured.run_id), `Open run ${structured.run_id}`)),
    items.map(content),
    structured != null &&
      h("details", { open: !items.length }, h("summary", "Structured result"), text(pretty(structured))),
  ];
}
