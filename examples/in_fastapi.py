"""Mount the hub in a web application, whose users reach it as themselves. Needs fastapi."""

import socket
import threading

import uvicorn
from fastapi import FastAPI, Request

from requisite_hub import Hub, ToolContext

hub = Hub()


@hub.add
def whoami(context: ToolContext) -> str:
    """Say who is calling."""
    return context.caller.id


def current_user(request: Request) -> str | None:
    return {"Bearer example-token": "ada"}.get(request.headers.get("authorization", ""))


app = FastAPI(lifespan=hub.lifespan)
app.mount("/hub", hub.asgi(identify=current_user))

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()

    with Hub.connect(f"http://127.0.0.1:{listener.getsockname()[1]}/hub/mcp", token="example-token") as remote:
        print(remote.requires("whoami").call("whoami").text)
