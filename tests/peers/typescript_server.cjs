// A server made with the official TypeScript SDK: stdio, or PORT. /mcp keeps sessions, /stateless does not, /sse is HTTP+SSE.
const { randomUUID } = require("node:crypto");
const http = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { SSEServerTransport } = require("@modelcontextprotocol/sdk/server/sse.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");

async function attach(transport) {
  const server = new McpServer({ name: "peer", version: "1" }, { instructions: "Times are UTC." });
  const definition = { title: "Tides", description: "Look up a tide table.", inputSchema: { port: z.string() } };
  server.registerTool("tides", definition, async () => ({ content: [] }));
  await server.connect(transport);
  return transport;
}

const sessions = new Map();

async function route(request, response) {
  const url = new URL(request.url, "http://localhost");
  if (url.pathname === "/sessions") return response.end(String(sessions.size));
  if (url.pathname === "/messages") return sessions.get(url.searchParams.get("sessionId")).handlePostMessage(request, response);
  if (url.pathname === "/sse") {
    if (request.method !== "GET") return response.writeHead(404).end();
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    response.on("close", () => sessions.delete(transport.sessionId));
    return attach(transport);
  }
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? await attach(new StreamableHTTPServerTransport({
    sessionIdGenerator: url.pathname === "/mcp" ? randomUUID : undefined,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  }));
  return transport.handleRequest(request, response);
}

if (process.argv[2] === "stdio") attach(new StdioServerTransport());
else http.createServer(route).listen(Number(process.argv[2]), "127.0.0.1");
