// The same tools on the TypeScript SDK: typescript_server.mjs PORT TOOLS [stream]. Port 0 means stdio.
import { McpServer, ResourceTemplate, createMcpHandler } from "@modelcontextprotocol/server";
import * as z from "zod";

const [port, toolCount] = process.argv.slice(2, 4).map(Number);
const streams = process.argv.includes("stream");

const address = z.object({ street: z.string(), city: z.string() });
const records = z.array(
  z.object({ id: z.int(), name: z.string(), score: z.number(), tags: z.array(z.string()), address }),
);
const tools = [];

function tool(name, input, output, run) {
  const schemas = { inputSchema: z.object(input), outputSchema: z.object({ result: output }) };
  const handle = async (args, ctx) => {
    const result = await run(args, ctx);
    const text = typeof result === "string" ? result : JSON.stringify(result);
    return { content: [{ type: "text", text }], structuredContent: { result } };
  };
  tools.push([name, { description: name, ...schemas }, handle]);
}

for (const name of ["add", "add_plain"]) tool(name, { a: z.int(), b: z.int() }, z.int(), ({ a, b }) => a + b);
tool("reverse", { records }, records, (args) => args.records.toReversed());
tool("echo", { text: z.string() }, z.string(), ({ text }) => text);
if (streams) {
  tool("count", { steps: z.int() }, z.int(), async ({ steps }, { mcpReq }) => {
    for (let progress = 1; progress <= steps; progress++) {
      const params = { progressToken: mcpReq._meta.progressToken, progress, total: steps };
      await mcpReq.notify({ method: "notifications/progress", params });
    }
    return steps;
  });
}
for (let number = 0; number < toolCount - 4; number++) {
  const input = { query: z.string(), limit: z.int().default(10), tags: z.array(z.string()).optional() };
  tool(`search_${number}`, input, z.array(z.string()), ({ query, limit }) => Array(limit).fill(query));
}
const greeting = new ResourceTemplate("greeting://{name}", { list: undefined });

function makeServer() {
  const server = new McpServer({ name: "bench", version: "0" });
  for (const each of tools) server.registerTool(...each);
  server.registerResource("greeting", greeting, {}, async (uri, { name }) => ({
    contents: [{ uri: uri.href, text: `Hello, ${name}!` }],
  }));
  return server;
}

if (port) {
  const { createServer } = await import("node:http");
  const { toNodeHandler } = await import("@modelcontextprotocol/node");
  const handler = createMcpHandler(makeServer, streams ? {} : { responseMode: "json" });
  createServer({ keepAliveTimeout: 600_000 }, toNodeHandler(handler)).listen(port, "127.0.0.1");
} else {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(makeServer);
}
