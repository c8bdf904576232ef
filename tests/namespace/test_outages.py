"""Which error answers blame the source. The wordings are those of real servers and libraries."""

import pytest

from requisite_hub.namespace.outages import reads_as_outage

OUTAGES = [
    "503 Service Unavailable",
    "Request failed with status code 502",
    "HTTP 500",
    "Error: 529 overloaded",
    "Server error '500 Internal Server Error' for url 'https://api.example/x'",
    "Failed to fetch https://example.com - status code 504",
    "429 Too Many Requests",
    "403: API rate limit exceeded for user ID 1",
    "You exceeded your current quota, please check your plan",
    "This request exceeds your plan's set usage limit.",
    "Insufficient credits to perform this request.",
    "Invalid API key",
    "Unauthorized: missing or invalid API key.",
    "The provided subscription token is invalid.",
    "API key not found",
    "401 Bad credentials",
    "The request timed out",
    "page.goto: Timeout 30000ms exceeded.",
    "timeout of 5000ms exceeded",
    "ReadTimeout('')",
    "connect ECONNREFUSED 127.0.0.1:443",
    "getaddrinfo ENOTFOUND api.example",
    "TypeError: fetch failed",
    "ConnectError('All connection attempts failed')",
    "Failed to launch chromium",
    "browserType.launch: Executable doesn't exist at /ms-playwright/chromium",
    "Chromium distribution 'chrome' is not found at /opt/google/chrome/chrome",
    "spawn chrome ENOENT",
    "HTTP 400 Bad Request: API key not valid. Please pass a valid API key.",
    "HTTP 502 Bad Gateway: the origin returned 400",
    "upstream connect error or disconnect/reset before headers",
    "FATAL: the database system is shutting down",
    "Too many connections",
    "Server disconnected without sending a response.",
    "certificate has expired",
    "ThrottlingException: Rate exceeded",
    "Target page, context or browser has been closed",
    "The service is temporarily unavailable",
    "rpc error: code = Unavailable desc = no route",
    "Fehler: Statuscode 503",
    "请求失败, 状态码: 502",
]
ANSWERS = [
    "403 permission denied",
    "403 Forbidden",
    "404 not found: the record was deleted",
    "issue 503 not found",
    "Error 503: no such ticket",
    "Access denied after too many requests",
    "FileNotFoundError: timeout.log",
    "Row 512 is malformed",
    "limit must be at most 500",
    "Error: 500 characters at most",
    "timeout must be a positive number",
    "Invoice 429 is already paid",
    "You are unauthorized to view this record",
    "Insufficient funds",
    "it failed",
    "HTTP 400 Bad Request: the offer timed out",
    "HTTP 403 Forbidden: unauthorized for this project",
    "HTTP 409 Conflict: the last job ended with status 500",
    "HTTP 422: API key name is invalid",
    "Product is temporarily unavailable in your region",
    "Test failed: connection refused in test_db.py",
    "Session timed out for user bob; the record is closed",
    "",
]


@pytest.mark.parametrize("error", OUTAGES)
def test_these_blame_the_source(error):
    assert reads_as_outage(error, {"query": "cats", "limit": 5})


@pytest.mark.parametrize("error", ANSWERS)
def test_these_are_answers(error):
    assert not reads_as_outage(error, {})


@pytest.mark.parametrize(
    ("error", "arguments", "outage"),
    [
        ("Nothing matches 'connection refused'", {"query": "Connection Refused"}, False),
        ("Error: 503 is closed", {"issue": {"ids": [503]}}, False),
        ('Bad filter "say \\"timed out\\""', {"filter": 'say "timed out"'}, False),
        ("503 while searching for 'page not found'", {"query": "page not found"}, True),
        ("rate limit exceeded", {"query": "rate"}, True),
        ("HTTP 500 Internal Server Error", {"limit": 500}, True),
    ],
)
def test_echoed_arguments_count_for_nothing(error, arguments, outage):
    assert reads_as_outage(error, arguments) is outage
