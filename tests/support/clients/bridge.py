"""Makes each line of stdin a call of the official Python MCP SDK, and prints the result.

The arguments are the server's command. Both 1.x and 2.x of the SDK work.
"""

import asyncio
import contextlib
import json
import os
import sys

import mcp

SERVER = mcp.StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
MODERN = hasattr(mcp, "Client")


@contextlib.asynccontextmanager
async def connect():
    if MODERN:
        async with mcp.Client(SERVER) as client:
            yield client, client.protocol_version
    else:
        async with mcp.stdio_client(SERVER) as streams, mcp.ClientSession(*streams) as client:
            yield client, (await client.initialize()).protocolVersion


async def cancel(client, task):
    task.cancel()
    if not MODERN:  # The 1.x SDK does not tell the server by itself.
        params = mcp.types.CancelledNotificationParams(requestId=client._request_id - 1)
        note = mcp.types.CancelledNotification(params=params)
        await client.send_notification(mcp.ClientNotification(note))


async def main():
    async with connect() as (client, version):
        print(json.dumps(version), flush=True)
        calls = {
            "tools/list": client.list_tools,
            "tools/call": client.call_tool,
            "resources/read": client.read_resource,
        }
        while line := await asyncio.to_thread(sys.stdin.readline):
            method, params = json.loads(line)
            if method == "start":
                task = asyncio.create_task(client.call_tool("run_command", params))
            elif method == "cancel":
                await cancel(client, task)
            else:
                result = await calls[method](**params)
                print(result.model_dump_json(by_alias=True), flush=True)
    with contextlib.suppress(Exception, asyncio.CancelledError):
        await asyncio.wait_for(task, 0.1)


asyncio.run(main())
