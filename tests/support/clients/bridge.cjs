// Does what bridge.py does, with the official TypeScript MCP SDK.
// The arguments are the SDK's major version, 1 or 2, and then the server's command.
const readline = require("node:readline");

const [major, command, ...args] = process.argv.slice(2);
const modern = major === "2";
const root = modern ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client";
const { Client } = require(modern ? root : `${root}/index.js`);
const { StdioClientTransport } = require(modern ? `${root}/stdio` : `${root}/stdio.js`);

// With this variable, the SDK passes on only the few variables that it does by default.
const inheritsFew = process.env.BRIDGE_DEFAULT_ENV;

async function main() {
  const options = modern ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new Client({ name: "bridge", version: "1" }, options);
  const transport = new StdioClientTransport({ command, args, env: inheritsFew ? undefined : process.env });
  let version;
  transport.setProtocolVersion ??= (agreed) => (version = agreed);
  await client.connect(transport);
  console.log(JSON.stringify(modern ? client.getNegotiatedProtocolVersion() : version));

  const names = { "tools/list": "listTools", "tools/call": "callTool", "resources/read": "readResource" };
  let controller;
  let reportsProgress = false;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [method, params] = JSON.parse(line);
    if (method === "start") {
      controller = new AbortController();
      const onprogress = (update) => reportsProgress && console.log(JSON.stringify(update));
      const rest = [...(modern ? [] : [undefined]), { signal: controller.signal, onprogress }];
      client.callTool({ name: "run_command", arguments: params }, ...rest).catch(() => {});
    } else if (method === "progress") {
      reportsProgress = params;
    } else if (method === "cancel") {
      controller.abort();
    } else {
      console.log(JSON.stringify(await client[names[method]](params)));
    }
  }
  await client.close();
}

main();
