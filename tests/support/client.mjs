// Drives a hub with the official TypeScript clients. Its argument is JSON: {era, url | command and args, calls}.
const job = JSON.parse(process.argv[2]);
const info = { name: "test", version: "1" };
let client, Stdio, Http;
if (job.era === "new") {
  const sdk = await import("@modelcontextprotocol/client");
  ({ StdioClientTransport: Stdio } = await import("@modelcontextprotocol/client/stdio"));
  Http = sdk.StreamableHTTPClientTransport;
  client = new sdk.Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
} else {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  ({ StdioClientTransport: Stdio } = await import("@modelcontextprotocol/sdk/client/stdio.js"));
  ({ StreamableHTTPClientTransport: Http } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js"));
  client = new Client(info);
}
await client.connect(job.url ? new Http(new URL(job.url)) : new Stdio({ ...job, env: process.env }));
const results = [];
for (const [name, args] of job.calls) results.push(await client.callTool({ name, arguments: args }));
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results }));
await client.close();
