// A real issuer, oidc-provider, with 5-second tokens and rotation. At /mcp an SDK server wants those tokens. PORT [JWK].
// /counts tells what the issuer has done. /hold/before and /hold/after stop the next refresh at that point.
const http = require("node:http");
const { default: Provider } = require("oidc-provider");
const { requireBearerAuth } = require("@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js");
const { InvalidTokenError } = require("@modelcontextprotocol/sdk/server/auth/errors.js");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const express = require("express");

const origin = `http://127.0.0.1:${process.argv[2]}`;
const resource = `${origin}/mcp`;
const metadataPath = "/.well-known/oauth-protected-resource/mcp";
const machine = process.argv[3] && {
  client_id: "machine",
  token_endpoint_auth_method: "private_key_jwt",
  jwks: { keys: [JSON.parse(process.argv[3])] },
  grant_types: ["client_credentials"],
  response_types: [],
  redirect_uris: [],
};
const provider = new Provider(origin, {
  clients: machine ? [machine] : [],
  clockTolerance: 0,
  rotateRefreshToken: true,
  ttl: { AccessToken: 5 },
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "tides:read", accessTokenFormat: "opaque" }),
    },
  },
});

const counts = { refreshes: 0, refusals: 0, held: 0, revoked: 0 };
let hold = null;
provider.on("grant.success", (context) => (counts.refreshes += context.oidc.params.grant_type === "refresh_token"));
provider.on("grant.error", () => counts.refusals++);
provider.on("grant.revoked", () => counts.revoked++);
provider.use(async (context, next) => {
  const point = context.path === "/token" && hold;
  if (!point) return next();
  hold = null;
  if (point === "after") await next();
  counts.held++;
  await new Promise(() => {});
});

async function verifyAccessToken(token) {
  const found = (await provider.AccessToken.find(token)) ?? (await provider.ClientCredentials.find(token));
  if (found?.aud !== resource) throw new InvalidTokenError("The token is unknown, expired or for another server");
  return { token, clientId: found.clientId, scopes: [...found.scopes], expiresAt: found.exp };
}

const app = express();
app.get("/counts", (_, response) => response.json(counts));
app.get("/hold/:point", (request, response) => response.json((hold = request.params.point)));
app.get(metadataPath, (_, response) =>
  response.json({ resource, authorization_servers: [origin], scopes_supported: ["tides:read"] }),
);
app.all(
  "/mcp",
  requireBearerAuth({ verifier: { verifyAccessToken }, requiredScopes: ["tides:read"], resourceMetadataUrl: origin + metadataPath }),
  async (request, response) => {
    const server = new McpServer({ name: "guarded", version: "1" });
    server.registerTool("tides", { description: "Look up a tide table." }, async () => ({ content: [] }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  },
);
app.use(provider.callback());
http.createServer(app).listen(Number(process.argv[2]), "127.0.0.1");
