"""Weather and search, against stand-ins on loopback. No test leaves a default address in force."""

import pytest

from requisite_hub import CapabilityError
from requisite_hub_servers import internet_search
from tests.support.builtins import builtin, site

PLACES = [
    {"name": "Paris", "latitude": 48.85, "longitude": 2.35, "country": "France", "admin1": "Île-de-France"},
    {"name": "Paris", "latitude": 33.66, "longitude": -95.56, "country_code": "US", "admin1": "Texas"},
]
FIGURES = {"weather_code": 61, "temperature_2m": 7.5, "apparent_temperature": 5.0, "relative_humidity_2m": 80}
FIGURES |= {"wind_speed_10m": 12.0, "temperature_2m_min": 2.0, "temperature_2m_max": 9.0, "precipitation_sum": 1.2}
FIGURES |= {"precipitation_probability_max": None}


def geocode(request):
    found = [place for place in PLACES if place["name"] == request.query["name"]][: int(request.query["count"])]
    return 200, {}, {"generationtime_ms": 0.5, **({"results": found} if found else {})}


def forecast(request):
    days = int(request.query["forecast_days"])
    current = {name: FIGURES[name] for name in request.query["current"].split(",")}
    daily = {name: [FIGURES[name]] * days for name in request.query["daily"].split(",")}
    dates = [f"2027-01-{day + 1:02}" for day in range(days)]
    return 200, {}, {"current": {"time": "2027-01-01T10:00", **current}, "daily": {"time": dates, **daily}}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DDGS_PROXY", raising=False)


@pytest.fixture
def meteo():
    with site({"/v1/search": geocode, "/v1/forecast": forecast}) as own:
        own.options = {"geocoding_url": f"{own.url}/v1/search", "forecast_url": f"{own.url}/v1/forecast"}
        yield own


def test_weather(make_hub, meteo):
    answer = builtin(make_hub, "weather", **meteo.options)("weather", city="Paris", days=2)
    assert answer["place"] == "Paris, Île-de-France, France"
    assert list(answer["now"].values()) == ["2027-01-01T10:00", "light rain", 7.5, 5.0, 80, 12.0]
    assert list(answer["days"][1].values()) == ["2027-01-02", "light rain", 2.0, 9.0, 1.2, None]
    assert (answer["units"]["temperature"], meteo.requests[-1].query["timezone"]) == ("°C", "auto")


def test_a_region_chooses_among_places_of_one_name(make_hub, meteo):
    weather = builtin(make_hub, "weather", units="imperial", **meteo.options)
    for city, latitude in (("Paris, texas", "33.66"), ("Paris, U.S.A.", "33.66"), ("Paris, Ile de France", "48.85")):
        assert weather("weather", city=city)["units"]["temperature"] == "°F"
        query = meteo.requests[-1].query
        assert (query["latitude"], query["temperature_unit"]) == (latitude, "fahrenheit")
    assert "Paris, Texas" in weather.error("weather", city="Paris, TX")
    assert "No place is called" in weather.error("weather", city="Nowhere&count=1")


def test_the_services_faults_are_named_without_the_key(make_hub, meteo):
    weather = builtin(make_hub, "weather", api_key="hush", **meteo.options)
    faults = {"Latitude must": (400, {}, {"error": True, "reason": "Latitude must be in range"})}
    faults |= {
        "rate limit": (429, {}, ""),
        "try again tomorrow": (429, {}, {"error": True, "reason": "Daily limit of hush exceeded, try again tomorrow."}),
        "redirects to": (302, {"Location": f"{meteo.url}/moved?apikey=hush"}, ""),
        "not answer with JSON": (200, {}, "<p>"),
        "not an Open-Meteo": (200, {}, {}),
    }
    for words, meteo.routes["/v1/forecast"] in faults.items():
        error = weather.error("weather", city="Paris")
        assert words in error and "hush" not in error
    assert meteo.requests[-1].query["apikey"] == "hush"


def test_weather_is_the_last_source_of_a_capability(make_hub, meteo):
    hub = make_hub(
        mcpServers={"weather": {"builtin": "weather", **meteo.options}, "gone": {"command": "no-such-program"}},
        capabilities={"weather": {"input": {"city": "string", "days": "integer?"}, "sources": ["gone.now", "builtin"]}},
    )
    result = hub.requires("weather").call("weather", city="Paris", days=3)
    assert (result.source, len(result.structured["days"])) == ("weather.weather", 3)


def test_searxng(make_hub):
    results = [{"url": f"https://{number}.example/", "title": "T", "content": "C"} for number in range(5)]
    with site({"/x/search": (200, {}, {"results": results})}) as own:
        search = builtin(make_hub, "internet_search", searxng_url=f"{own.url}/x/")
        answer = search("internet_search", query="a&b é", limit=1)
        assert answer["results"] == [{"title": "T", "url": "https://0.example/", "snippet": "C"}]
        assert own.requests[0].query == {"q": "a&b é", "format": "json"}
        own.routes["/x/search"] = 403, {}, "Forbidden"
        assert "search.formats" in search.error("internet_search", query="a")
        own.routes["/x/search"] = 200, {}, {"results": [], "unresponsive_engines": [["one", "timeout"]]}
        assert "engines failed" in search.error("internet_search", query="a")


def test_searxng_with_its_limiter_its_boxes_and_its_bangs(make_hub):
    def searxng(request):
        if "text/html" not in request.headers["Accept"] or not request.headers["Accept-Language"]:
            return 429, {}, ""
        box = {"infobox": "Oslo", "id": "https://wiki.example/Oslo", "content": "Capital of Norway."}
        answers = ["709,000", {"answer": "59.9 N", "url": None}]
        return 200, {}, {"results": [], "answers": answers, "infoboxes": [box], "unresponsive_engines": [["a", "b"]]}

    with site({"/search": searxng}) as own:
        search = builtin(make_hub, "internet_search", searxng_url=own.url)
        answer = search("internet_search", query="Oslo")
        assert [hit["snippet"] for hit in answer["results"]] == ["709,000", "59.9 N", "Capital of Norway."]
        assert "pages may be missing" in answer["notes"][0]
        assert "another site" in search.error("internet_search", query="Oslo !!g") and len(own.requests) == 1


def test_brave_searches_for_the_words_as_they_are(make_hub):
    def brave(request):
        altered = {} if request.query.get("spellcheck") == "false" else {"altered": "kafka"}
        return 200, {}, {"query": {"original": request.query["q"], **altered}}

    with site({"/": brave}) as own:
        search = builtin(make_hub, "internet_search", brave_key="hush", brave_url=own.url)
        assert search("internet_search", query="kafak")["results"] == []
        own.routes["/"] = 200, {}, {"query": {"altered": "kafka"}}
        assert "searched for 'kafka'" in search.error("internet_search", query="kafak")


def test_a_strong_thunderstorm_is_not_called_hail(make_hub, meteo, monkeypatch):
    monkeypatch.setitem(FIGURES, "weather_code", 96)
    answer = builtin(make_hub, "weather", **meteo.options)("weather", city="Paris")
    assert answer["now"]["conditions"] == "strong thunderstorm"


def test_brave(make_hub):
    result = {"title": "A &amp; B", "url": "https://a.example/", "description": "<strong>A</strong> it&#x27;s"}
    with site({"/": (200, {}, {"type": "search", "web": {"results": [result]}})}) as own:
        search = builtin(make_hub, "internet_search", brave_key="hush", brave_url=own.url)
        hits = search("internet_search", query="a", limit=3)["results"]
        assert hits == [{"title": "A & B", "url": "https://a.example/", "snippet": "A it's"}]
        assert (own.requests[0].headers["X-Subscription-Token"], own.requests[0].query["count"]) == ("hush", "3")
        own.routes["/"] = 200, {}, {"type": "search"}
        assert search("internet_search", query="a")["results"] == []
        own.routes["/"] = 422, {}, {"type": "ErrorResponse"}
        assert "Check brave_key" in search.error("internet_search", query="a")


def test_with_no_key_the_real_library_reads_a_stand_in(make_hub, monkeypatch):
    from ddgs.engines import ENGINES

    page = '<div class="result__body"><h2>Tea</h2><a href="https://tea.example/">All about tea</a></div>'
    with site({"/html/": (200, {"Content-Type": "text/html"}, page)}) as own:
        monkeypatch.setattr(ENGINES["text"]["duckduckgo"], "search_url", f"{own.url}/html/")
        monkeypatch.setitem(ENGINES, "text", {"duckduckgo": ENGINES["text"]["duckduckgo"]})
        search = builtin(make_hub, "internet_search")
        hits = search("internet_search", query="tea")["results"]
        assert hits == [{"title": "Tea", "url": "https://tea.example/", "snippet": "All about tea"}]
        own.routes["/html/"] = 202, {}, ""
        assert "searxng_url" in search.error("internet_search", query="tea")
        assert "no backend" in builtin(make_hub, "internet_search", backend="x").error("internet_search", query="tea")


def test_a_missing_library_is_named(make_hub, monkeypatch):
    monkeypatch.setattr(internet_search, "find_spec", lambda name: None)
    with pytest.raises(CapabilityError, match="pip install ddgs"):
        builtin(make_hub, "internet_search")
