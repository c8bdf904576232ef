// A real OpenID provider on loopback, and at /mcp a server that takes its tokens. It prints its address.
// Usage: node oidc_provider.mjs PATH_OF_THE_PACKAGE
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const { default: Provider } = await import(pathToFileURL(`${process.argv[2]}/lib/index.js`));
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const origin = `http://127.0.0.1:${server.address().port}`;
const resource = `${origin}/mcp`;
const metadata = "/.well-known/oauth-protected-resource/mcp";
const on = { enabled: true };

const provider = new Provider(origin, {
  clients: [
    { client_id: "robot", client_secret: "made-up-secret", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
  ],
  scopes: ["openid", "offline_access", "read", "write"],
  features: {
    registration: on,
    revocation: on,
    deviceFlow: on,
    clientCredentials: on,
    resourceIndicators: { ...on, getResourceServerInfo: () => ({ scope: "read write", audience: resource }) },
  },
});
const issue = provider.callback();
let latest;

async function serveMcp(request, send) {
  const value = request.headers.authorization?.replace("Bearer ", "");
  const token = value && ((await provider.AccessToken.find(value)) ?? (await provider.ClientCredentials.find(value)));
  if (token?.aud !== resource) {
    return send(401, {}, { "www-authenticate": `Bearer resource_metadata="${origin}${metadata}", scope="read"` });
  }
  latest = token;
  const { id, method, params } = await json(request);
  if (params?.name === "save" && !token.scopes.has("write")) {
    return send(403, {}, { "www-authenticate": 'Bearer error="insufficient_scope", scope="write"' });
  }
  const result = {
    "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
    "tools/list": { tools: ["whoami", "save"].map((name) => ({ name, inputSchema: { type: "object" } })) },
    "tools/call": { content: [{ type: "text", text: token.accountId ?? token.clientId }] },
  }[method];
  send(200, { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "No such method" } }) });
}

server.on("request", async (request, response) => {
  const send = (status, body, headers) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
  if (request.url === "/mcp") return serveMcp(request, send);
  if (request.url === metadata) return send(200, { resource, authorization_servers: [origin] });
  if (!request.url.startsWith("/revoke/")) return issue(request, response);
  // What an administrator can do to the sign-in that was used last.
  if (request.url === "/revoke/everything") {
    await provider.RefreshToken.revokeByGrantId(latest.grantId);
    await provider.Client.adapter.destroy(latest.clientId);
  }
  await latest.destroy();
  send(200, {});
});
console.log(origin);
