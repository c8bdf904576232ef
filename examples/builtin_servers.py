"""Useful tools with no other server installed: files, SQL on a spreadsheet export, and arithmetic."""

import tempfile

from requisite_hub import Hub

with tempfile.TemporaryDirectory() as folder, Hub() as hub:
    hub.add_server("files", builtin="filesystem", root=folder, write=True)
    hub.add_server("data", builtin="data", root=folder)
    tools = hub.requires("files", "data", "calculator")

    tools.call("files_write", path="sales.csv", text="city;amount\nOslo;1.200,50\nRome;80,00\nOslo;99,50\n")
    print(tools.call("files_grep", pattern="Oslo").text)
    print(tools.call("data_sql", path="sales.csv", query="SELECT city, sum(amount) FROM data GROUP BY city").text)
    print(tools.call("calculator", expression="round(1300 * 1.25 / 12, 2)").text)
    print(tools.call("files_read", path=".env").text)
