// Drives the real AG-UI client. It reads {url, user, turns} and prints what each turn gave.
// A turn is the user's words, or the payload with which to resume every open interrupt.
import { createRequire } from "node:module";

const { HttpAgent } = createRequire(`${process.argv[2]}/`)("@ag-ui/client");
const { url, user, turns } = JSON.parse(process.argv[3]);
const agent = new HttpAgent({ url, threadId: "thread", headers: { "x-user": user } });
const seen = [];
let interrupts = [];
for (const turn of turns) {
  const events = [];
  const resume = interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: turn }));
  if (typeof turn === "string") agent.addMessage({ id: `m${seen.length}`, role: "user", content: turn });
  await agent.runAgent(typeof turn === "string" ? {} : { resume }, { onEvent: ({ event }) => void events.push(event) });
  interrupts = events.at(-1).outcome?.interrupts ?? interrupts;
  seen.push({ events, messages: structuredClone(agent.messages), state: agent.state });
}
console.log(JSON.stringify(seen));
