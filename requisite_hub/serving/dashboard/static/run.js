// One run: what it was asked, what it answered, each step, and the items of its maps.

import { cardsOf, questionsOf } from "./approvals.js";
import { live } from "./data.js";
import { act, confirm } from "./dialogs.js";
import { h } from "./dom.js";
import { cost, count, dollars, duration, fullTime, moment, number, pretty } from "./format.js";
import { block, card, choiceBox, empty, link, loaded, paged, pill, table } from "./parts.js";
import { address } from "./route.js";
import { lengthOf, statusOf } from "./runs.js";

const STEP_COLUMNS = [
  ["Step"],
  ["Status", "status"],
  ["When", "track wide"],
  ["Took", "number"],
  ["Tokens in / out", "tokens wide"],
  ["Cost", "number wide"],
];
const ITEM_COLUMNS = [["Item"], ["Status", "status"], ["Tokens", "number wide"], ["Cost", "number"]];
const ITEM_STATUSES = ["failed", "waiting", "running", "queued", "cancelled", "done"];
const ANSWERS = { approval: ["approved", "denied"], outcome_unknown: ["run again", "skipped"] };
let isSlow = false; // A run that has ended, or is very large, is not asked about every second.

export function runView({ state, id, query, waiting }) {
  const answer = live("run", "run", { id }, { fresh: true, every: isSlow ? 3 : 0 });
  isSlow = Boolean(answer.value?.ended) || answer.value?.items.length + answer.value?.steps.length > 1000;
  const back = query.of
    ? link(address("runs", query.of), "← The run that this is an item of")
    : link(address("runs"), "← All runs");
  return [h("p.back", back), loaded(answer, (run) => details(run, state, query, waiting))];
}

function details(run, state, query, waiting) {
  const asked = new Map(
    [...waiting.filter((one) => one.run === run.id), ...questionsOf(run, state.approvals)].map((one) => [one.key, one]),
  );
  const forOthers = run.waiting_for.filter((one) => !one.answerable);
  return [
    summary(run, state, Boolean(query.of)),
    card("waiting", "Waiting for you", null, cardsOf([...asked.values()])),
    forOthers.map((one) => h("p.notice", `This waits for a caller of the profile ${one.approved_by}:\n${one.message}`)),
    run.theirs && [
      h(
        "div.columns.even",
        card("prompt", "Prompt", null, asking(run)),
        card("answer", run.error ? "Error" : "Answer", null, ending(run)),
      ),
      (run.steps.length > 0 || !run.items.length) && steps(run, state.now),
      run.items.length > 0 && items(run, query),
      run.answers.length > 0 && card("answers", "Questions answered", null, h("ul.rows", run.answers.map(answerRow))),
    ],
  ];
}

function summary(run, state, isItem) {
  const facts = [
    ["Run", h("code", run.id)],
    ["Caller", run.caller],
    ["Started", fullTime(run.started)],
    [run.ended ? "Took" : "Going for", lengthOf(run, state.now)],
    [run.ended ? "Tokens" : "Tokens so far", number(run.tokens)],
    [run.ended ? "Cost" : "Cost so far", cost(run)],
  ];
  const actions = run.theirs &&
    !isItem && [
      !run.ended && h("button", { key: "cancel", onclick: () => cancel(run) }, "Cancel the run"),
      run.status === "failed" &&
        run.durable &&
        h("button.primary", { key: "retry", onclick: () => retry(run) }, "Retry"),
    ];
  const tags = [run.durable && "durable", run.scheduled && "scheduled"]
    .filter(Boolean)
    .map((tag) => h("span.tag", tag));
  const title = h(
    "div.line",
    h("div.about", h("h2", run.name), statusOf(run), tags),
    h("div.actions", { "data-list": true }, actions),
  );
  return h(
    "section.card.summary",
    { id: "run" },
    title,
    h(
      "dl.facts",
      facts.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
  );
}

async function cancel({ id, name, caller }) {
  const text = `${name} ${id}, which ${caller} started, will stop for good. What it has done stays done.`;
  if (await confirm({ title: "Cancel this run?", text, yes: "Cancel the run" }))
    await act("run", { id, verdict: "cancel" }, { done: `Run ${id} is cancelled.` });
}

const retry = ({ id }) => act("run", { id, verdict: "retry" }, { done: `Run ${id} goes on from its checkpoints.` });

function asking({ prompt, input }) {
  const hasInput = input && Object.keys(input).length > 0;
  const saysMore = prompt && prompt !== JSON.stringify(input); // Typed input is its own prompt.
  return h(
    "div.padded",
    saysMore && block(prompt, { class: "prose" }),
    hasInput && block(pretty(input)),
    !saysMore && !hasInput && h("small", "None was given."),
  );
}

function ending({ content, error, status, artifacts }) {
  const text = error ?? content;
  const none =
    { cancelled: "It was cancelled before it answered.", done: "Its answer is empty." }[status] ?? "There is none yet.";
  const files = Object.entries(artifacts).map(([name, body]) =>
    h("details", { key: name }, h("summary", name), block(body)),
  );
  return h("div.padded", text ? block(text, { class: error ? "prose fault" : "prose" }) : h("small", none), files);
}

function steps(run, now) {
  const start = run.steps.reduce((first, step) => Math.min(first, step.started), run.started);
  const end = run.steps.reduce((last, step) => Math.max(last, step.started + step.seconds), run.ended ?? now);
  const share = (seconds) => `${((100 * seconds) / (end - start || 1)).toFixed(2)}%`;
  function row({ kind, name, status, source, started, seconds, usage, cost_usd, error, retried }) {
    const tokens = usage && `${number(usage.input_tokens)} / ${number(usage.output_tokens)}`;
    const title = [
      h("small.kind", kind),
      h("code", name),
      source && source !== name && h("small", " from ", h("code", source)),
    ];
    const bar = h("i", {
      class: status === "done" ? kind : status,
      style: { left: share(started - start), width: share(seconds) },
    });
    const onPhone =
      usage && h("small.narrow", `${tokens} tokens in / out${cost_usd == null ? "" : ` · ${dollars(cost_usd)}`}`);
    return h(
      "tr",
      { key: `${started} ${name}` },
      h("td", h("div", title, retried && h("span.tag", "retried")), onPhone, error && h("p.why", error)),
      h("td", pill(status)),
      h("td.wide", h("div.track", bar)),
      h("td.number", duration(seconds)),
      h("td.number.wide", tokens),
      h("td.number.wide", cost_usd != null && dollars(cost_usd)),
    );
  }
  const { shown, pager, page } = paged(run.steps, 100, "steps");
  const body = [
    table("steps", STEP_COLUMNS, shown.map(row), page),
    !shown.length && empty("No step has ended."),
    pager,
  ];
  // A step is recorded when it ends, so one that is going on, or was cut short, is only among the calls.
  const calls = link(address("calls", "", { q: run.id }), "Its calls");
  return card("steps", "Steps", h("small", `${count(run.steps.length, "step")} ended · `, calls), body);
}

function items(run, query) {
  const having = (status) => run.items.filter((item) => item.status === status);
  const totals = ITEM_STATUSES.map((status) => [having(status).length, status]).filter(([amount]) => amount);
  const row = (item) =>
    h(
      "tr",
      { key: item.id },
      h(
        "td",
        h("div", link(address("runs", item.id, { of: run.id }), `${item.step} #${item.position + 1}`)),
        item.error && h("p.why", item.error),
      ),
      h("td", pill(item.status)),
      h("td.number.wide", number(item.tokens)),
      h("td.number", cost(item)),
    );
  const { shown, pager, page } = paged(query.status ? having(query.status) : run.items, 50);
  const bar = h(
    "div.shares",
    totals.map(([amount, status]) => h("i", { key: status, class: status, style: { flexGrow: amount } })),
  );
  const words = h("small.grow", totals.map(([amount, status]) => `${number(amount)} ${status}`).join(" · "));
  const top = h("div.padded", bar, h("div.line", words, choiceBox("status", "Status", ITEM_STATUSES)));
  const rows = table("items", ITEM_COLUMNS, shown.map(row), `${query.status} ${page}`);
  return card("items", "Map items", h("small", count(run.items.length, "item")), top, rows, pager);
}

function answerRow({ kind, name, approved, by, at, reason }) {
  const [yes, no] = ANSWERS[kind] ?? ["answered", "declined"];
  const who = `by ${by ?? "the application"}${at ? `, ${moment(at)}` : ""}`;
  return h(
    "li.item",
    h("div.about", h("code", name), pill(approved ? yes : no, approved ? "good" : "warn"), h("small", who)),
    reason && h("p.why", reason),
  );
}
