"""A support desk for two shops. docs/tutorial.md walks through it. Run: MODEL=… uvicorn --factory app:create_app"""

from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from requisite_hub import Agent, CallerView, Hub, Permission, RunError, ToolContext, ToolError, tool

SHOPS = ("acme", "globex")
USERS = {"ada": ("acme", "customer"), "sam": ("acme", "staff"), "bob": ("globex", "customer")}
OWN_ORDER = "id = :id AND shop = :shop AND customer = :customer"


class Reply(BaseModel):
    text: str
    solved: bool


async def one_order(statement: str, order: int, context: ToolContext) -> dict[str, Any]:
    values = {"id": order, "shop": context.caller.attributes["shop"], "customer": context.caller.id}
    async with context.deps.begin() as connection:
        row = (await connection.execute(text(statement), values)).mappings().first()
    if row is None:
        raise ToolError(f"You have no order {order} that this applies to.")
    return dict(row)


@tool(permission=Permission.READ_ONLY, retries=2)
async def look_up(order: int, context: ToolContext) -> dict[str, Any]:
    """Look up one of the customer's orders."""
    return await one_order(f"SELECT item, status FROM orders WHERE {OWN_ORDER}", order, context)


@tool(permission=Permission.DANGEROUS)
async def refund(order: int, context: ToolContext) -> dict[str, Any]:
    """Refund one of the customer's orders."""
    statement = f"UPDATE orders SET status = 'refunded' WHERE {OWN_ORDER} AND status = 'paid' RETURNING item, status"
    return await one_order(statement, order, context)


def create_app(model: Any = None, database: str = "sqlite+aiosqlite:///shop.db") -> FastAPI:
    profiles: dict[str, dict[str, Any]] = {f"{shop}-staff": {} for shop in SHOPS}
    profiles |= {f"{shop}-customer": {"approved_by": f"{shop}-staff"} for shop in SHOPS}
    hub = Hub(name="support-desk", store="sqlite:///desk.db", profiles=profiles, deps=create_async_engine(database))

    def brief(context: ToolContext) -> str:
        return f"You help a customer of {context.caller.attributes['shop']} with their orders."

    hub.add(Agent("clerk", model=model, instructions=brief, tools=[look_up, refund], output=Reply, durable=True))
    app = FastAPI(lifespan=hub.lifespan)
    app.add_exception_handler(RunError, lambda _, error: JSONResponse({"detail": str(error)}, 404))

    def signed_in(x_user: Annotated[str, Header()]) -> CallerView:
        """Stands in for your own sign-in. A header that anyone can send is none."""
        if x_user not in USERS:
            raise HTTPException(401)
        shop, role = USERS[x_user]
        return hub.as_caller(x_user, profile=f"{shop}-{role}", attributes={"shop": shop})

    @app.post("/chat")
    async def chat(request: Request, user: Annotated[CallerView, Depends(signed_in)]) -> Response:
        return await user.agents["clerk"].agui(request)

    @app.get("/waiting")
    async def waiting(user: Annotated[CallerView, Depends(signed_in)]) -> dict[str, str]:
        return {run["id"]: run["waiting_for"][0]["message"] for run in await user.runs.alist(status="waiting")}

    @app.post("/waiting/{run}")
    async def decide(run: str, yes: bool, user: Annotated[CallerView, Depends(signed_in)], reason: str = "") -> None:
        await (user.runs.aapprove(run) if yes else user.runs.adeny(run, reason=reason))

    @app.get("/answers/{run}")
    async def answer(run: str, user: Annotated[CallerView, Depends(signed_in)]) -> Reply | None:
        reply: Reply | None = (await user.runs.aresult(run)).output
        return reply

    @app.delete("/me")
    async def erase(user: Annotated[CallerView, Depends(signed_in)]) -> None:
        await user.aerase()

    return app
