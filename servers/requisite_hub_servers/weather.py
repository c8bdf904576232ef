"""Weather from Open-Meteo."""

import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from requisite_hub import BuiltinSetup, Permission, Tool, ToolError
from requisite_hub_servers.support.services import ask_service
from requisite_hub_servers.support.tools import offer

_CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"
_CURRENT = ("temperature_2m", "apparent_temperature", "relative_humidity_2m", "wind_speed_10m")
_DAILY = ("temperature_2m_min", "temperature_2m_max", "precipitation_sum", "precipitation_probability_max")
_IMPERIAL = {"temperature_unit": "fahrenheit", "wind_speed_unit": "mph", "precipitation_unit": "inch"}
_COUNTRY_CODES = {"usa": "us", "uk": "gb", "uae": "ae"}
_WMO_CODES = {
    0: "clear",
    1: "mainly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "freezing fog",
    51: "light drizzle",
    53: "drizzle",
    55: "dense drizzle",
    56: "light freezing drizzle",
    57: "freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "violent showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    # The WMO's table has hail for these two, but the service mostly works them out from the chance of thunder alone.
    96: "strong thunderstorm",
    99: "severe thunderstorm",
}


@dataclass
class Now:
    time: str
    conditions: str
    temperature: float | None
    feels_like: float | None
    humidity_percent: float | None
    wind_speed: float | None


@dataclass
class Day:
    date: str
    conditions: str
    low: float | None
    high: float | None
    precipitation: float | None
    precipitation_chance_percent: float | None


@dataclass
class Units:
    temperature: str
    wind_speed: str
    precipitation: str


@dataclass
class Weather:
    place: str
    now: Now
    days: list[Day]
    units: Units
    credit: str


def build(
    setup: BuiltinSetup,
    *,
    units: Literal["metric", "imperial"] = "metric",
    api_key: str | None = None,
    forecast_url: str | None = None,
    geocoding_url: str | None = None,
) -> list[Tool]:
    # Paying customers have hosts of their own.
    start, key = ("https://customer-", {"apikey": api_key}) if api_key else ("https://", {})
    forecasts = forecast_url or f"{start}api.open-meteo.com/v1/forecast"
    places = geocoding_url or f"{start}geocoding-api.open-meteo.com/v1/search"

    async def ask(url: str, parameters: dict[str, Any]) -> dict[str, Any]:
        return await ask_service("Open-Meteo", url, parameters | key, key=api_key)

    @offer(Permission.READ_ONLY, open_world=True)
    async def weather(
        city: Annotated[str, Field(max_length=200)], days: Annotated[int, Field(ge=1, le=16)] = 1
    ) -> Weather:
        """The current weather and the forecast for a city.

        Args:
            city: Such as "Oslo", or "Paris, Texas" with the region or country in full.
            days: How many days to forecast, counting today.
        """
        # The service matches names alone, so what follows a comma is matched here.
        name, *regions = (part.strip() for part in city.split(","))
        found = await ask(places, {"name": name, "count": 100 if regions else 1})
        place = _choose(city, found.get("results") or [], regions)
        wanted = {
            "latitude": place["latitude"],
            "longitude": place["longitude"],
            "current": ",".join(("weather_code", *_CURRENT)),
            "daily": ",".join(("weather_code", *_DAILY)),
            "forecast_days": days,
            "timezone": "auto",
        }
        answer = await ask(forecasts, wanted | (_IMPERIAL if units == "imperial" else {}))
        try:
            now, daily = answer["current"], answer["daily"]
            rows = zip(*(daily[field] for field in ("time", "weather_code", *_DAILY)), strict=True)
            return Weather(
                _label(place),
                Now(now["time"], _conditions(now["weather_code"]), *(now[field] for field in _CURRENT)),
                [Day(date, _conditions(code), *figures) for date, code, *figures in rows],
                Units("°F", "mph", "inch") if units == "imperial" else Units("°C", "km/h", "mm"),
                _CREDIT,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ToolError("The answer is not an Open-Meteo forecast. Check forecast_url in the config.") from error

    return [weather]


def _conditions(code: int | None) -> str:
    return "unknown" if code is None else _WMO_CODES.get(code, f"WMO code {code}")


def _label(place: dict[str, Any]) -> str:
    return ", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if place.get(key)))


def _plain(name: str) -> str:
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())).removeprefix("the")
    return _COUNTRY_CODES.get(letters, letters)


def _choose(city: str, places: list[dict[str, Any]], regions: list[str]) -> dict[str, Any]:
    for place in places:
        known = {_plain(place.get(key, "")) for key in ("country", "country_code", "admin1", "admin2")}
        if all(_plain(region) in known for region in regions if region):
            return place
    if places:
        close = "; ".join(list(dict.fromkeys(map(_label, places)))[:8])
        raise ToolError(f"No place matches '{city}'. Give one of these as it is written: {close}.")
    raise ToolError(f"No place is called '{city}'. Check the spelling, or name a larger town nearby.")
