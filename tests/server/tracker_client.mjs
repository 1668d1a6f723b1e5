// Uses the tracker with the official TypeScript client: node - MODE (URL | COMMAND ARGS...)
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, command, ...args] = process.argv.slice(2);
const transport = args.length
  ? new StdioClientTransport({ command, args, env: process.env })
  : new StreamableHTTPClientTransport(new URL(command));
const client = new Client(
  { name: "typescript", version: "1" },
  { capabilities: { elicitation: {} }, versionNegotiation: { mode } },
);
const asked = [];
client.setRequestHandler("elicitation/create", (request) => {
  asked.push(request.params.message);
  return { action: "accept", content: { value: true } };
});
await client.connect(transport);

const call = (name, values) => client.callTool({ name, arguments: values });
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const { number } = (await call("create_issue", { title: "Écran noir", labels: ["bug"] })).structuredContent;
const { contents } = await client.readResource({ uri: `tracker://issues/${number}` });
const prompt = await client.getPrompt({ name: "triage" });
await call("delete_issue", { number });
console.log(
  JSON.stringify({
    revision: client.getNegotiatedProtocolVersion(),
    tools,
    title: JSON.parse(contents[0].text).title,
    messages: prompt.messages.length,
    asked: asked.length,
    gone: (await call("get_issue", { number })).isError,
  }),
);
await client.close();
