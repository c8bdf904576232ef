"""`suggest` never pairs tools that only sound alike."""

import json

from tests.support.hubs import cli, server, write_config


def tool(name, description, /, **arguments):
    properties = {key: {"type": "string", "description": said} for key, said in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return name, {"description": description, "inputSchema": schema}


def numeric(name, description, **schema):
    number = {"properties": {"n": {"type": "number", **schema}}, "required": ["n"]}
    return name, {"description": description, "inputSchema": number}


NAVIGATE = {"description": "Navigate the page.", "inputSchema": {"properties": {"to": {"enum": ["home", "back"]}}}}
DIFFERENT = [
    (tool("navigate_page_back", "Navigate the page back."), ("navigate_page", NAVIGATE)),
    (tool("lock_door", "Lock the door.", door=""), tool("unlock_door", "Unlock the door.", door="")),
    (tool("enable_alarm", "Enable an alarm.", id=""), tool("disable_alarm", "Disable an alarm.", id="")),
    (tool("encode_base64", "Encode as base64.", text=""), tool("decode_base64", "Decode base64.", text="")),
    (tool("html_to_pdf", "Convert HTML to PDF.", path=""), tool("pdf_to_html", "Convert PDF to HTML.", path="")),
    (tool("buy_stock", "Buy or sell a stock.", symbol=""), tool("sell_stock", "Buy or sell a stock.", symbol="")),
    (tool("archive_card", "Archive a Kanban card.", card=""), tool("pin_card", "Pin a Kanban card.", card="")),
    (tool("sleep", "Sleep a while.", time="In seconds."), tool("sleep", "Sleep a while.", time="In milliseconds.")),
    (tool("list_orders", "List the orders.", start_date=""), tool("list_orders", "List the orders.", end_date="")),
    (tool("refund", "Refund a payment.", amount="In cents."), tool("refund", "Refund a payment.", amount="In USD.")),
    (tool("cut_line", "Cut a line.", line="Zero-based."), tool("cut_line", "Cut a line.", line="Starting at 1.")),
    (tool("oven_heat", "The oven's heat in Celsius."), tool("oven_heat", "The oven's heat in Fahrenheit.")),
    (numeric("set_volume", "Set the volume.", maximum=1), numeric("set_volume", "Set the volume.", maximum=100)),
    (numeric("news_page", "A page of news.", default=0), numeric("news_page", "A page of news.", default=1)),
]
SAME = (
    tool("convert_currency", "Convert money from one currency to another.", **{"amount": "", "from": "", "to": ""}),
    tool("currency_conversion", "Converts money between currencies.", target_currency="", base_currency="", value=""),
)


def test_opposites_and_other_units_are_not_paired(tmp_path):
    ours, theirs = zip(*DIFFERENT, SAME, strict=True)
    servers = {"a": server("a", tools=dict(ours), only=True), "b": server("b", tools=dict(theirs), only=True)}
    drafted = json.loads(cli("suggest", "--json", "--config", write_config(tmp_path, mcpServers=servers)).stdout)
    mapped = {"value": "{amount}", "base_currency": "{from}", "target_currency": "{to}"}
    assert [draft["sources"] for draft in drafted["capabilities"].values()] == [
        [{"tool": "a.convert_currency"}, {"tool": "b.currency_conversion", "args": mapped}]
    ]
