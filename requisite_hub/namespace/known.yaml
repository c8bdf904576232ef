# What `sources: auto` knows. docs/known-servers.md describes the keys.

internet_search:
  description: Search the web. Gives the title, address and a snippet of each page.
  input:
    query: {type: string, pattern: '\S', maxLength: 400}
    limit: {type: integer, minimum: 1, maximum: 20, default: 8}
  output:
    type: object
    required: [results, engine]
    properties:
      engine: {type: string}
      results:
        type: array
        items:
          type: object
          required: [title, url, snippet]
          properties: {title: {type: string}, url: {type: string}, snippet: {type: string}}
  sources:
    - package: "@brave/brave-search-mcp-server"
      tool: brave_web_search
      beside: [brave_local_search, brave_image_search, brave_news_search, brave_video_search]
      args: {query: "{query}", count: "{limit}"}
      empty: '\ANo web results found\Z'
      blocks: true
      result: "{results: answer[].{title: title, url: url, snippet: description || ''}, engine: 'brave'}"
    - package: tavily-mcp
      tool: [tavily_search, tavily-search]
      beside: [tavily_extract, tavily_crawl, tavily_map]
      args: {query: "{query}", max_results: "{limit}"}
      empty: '\ADetailed Results:\Z'
      each: '^Title: (?P<title>[^\n]*(?:\n[^\n]+){0,9}?)\n(?:ID: [^\n]*\n)?URL: (?P<url>[^\n]+)\nContent: (?P<snippet>.*?)(?=\n\nTitle: [^\n]*(?:\n[^\n]+){0,9}?\n(?:ID|URL): |\Z)'
      result: "{results: answer, engine: 'tavily'}"
    - package: exa-mcp-server
      tool: web_search_exa
      beside: [web_fetch_exa]
      args: {query: "{query}", numResults: "{limit}"}
      empty: '\ANo search results found\.'
      each: '^Title: (?P<title>[^\n]*(?:\n[^\n]+){0,9}?)\nURL: (?P<url>[^\n]+)\nPublished: [^\n]*\nAuthor: [^\n]*(?:\nHighlights:\n|\nText: )?(?P<snippet>.*?)(?=\n\n---\n\nTitle: |\Z)'
      result: "{results: answer, engine: 'exa'}"
    - package: firecrawl-mcp
      tool: firecrawl_search
      beside: [firecrawl_scrape, firecrawl_map, firecrawl_crawl]
      args: {query: "{query}", limit: "{limit}"}
      result: "{results: not_null(answer.data.web, answer.web)[].{title: title || '', url: url, snippet: description || ''}, engine: 'firecrawl'}"
    - package: duckduckgo-mcp-server
      tool: search
      beside: [fetch_content, expand_link]
      says: using DuckDuckGo|Search DuckDuckGo
      marks: [fetch_content, expand_link, max_results]
      args: {query: "{query}", max_results: "{limit}"}
      # It says the same when it is blocked or cannot connect as when nothing matches. For a long address it gives a
      # token that only it can open.
      outage: '\A(No results were found for your search query|An error occurred while searching)|\n   URL: ref://'
      each: '^\d+\. (?P<title>[^\n]*(?:\n[^\n]+){0,9}?)\n   URL: (?P<url>[^\n]+)\n   Summary: (?P<snippet>.*?)(?=\n\n\d+\. [^\n]*(?:\n[^\n]+){0,9}?\n   URL: |\n?\Z)'
      result: "{results: answer, engine: 'duckduckgo'}"
    - package: mcp-searxng
      tool: searxng_web_search
      beside: [searxng_search_suggestions, searxng_instance_info, web_url_read]
      args: {query: "{query}", num_results: "{limit}", response_format: json}
      outage: '(?s)\A(?=.*"results": ?\[\])(?=.*"unresponsive_engines": ?\[\s*\[)' # No hits, and engines that failed.
      result: "{results: answer.results[].{title: title || '', url: url, snippet: content || ''}, engine: 'searxng'}"
    - builtin: internet_search
      tool: internet_search

fetch:
  description: Read a web page as Markdown.
  input:
    required: [url]
    additionalProperties: false
    properties:
      url: {type: string, pattern: '^[Hh][Tt][Tt][Pp][Ss]?://[^\s/?#]', description: An http or https address.}
      start_index: {type: integer, minimum: 0, description: "The character to start at, to go on with a page that was cut."}
  output:
    type: object
    required: [url, markdown]
    properties:
      url: {type: string}
      title: {type: [string, "null"]}
      markdown: {type: string}
      next_start: {type: [integer, "null"]}
  keep_text: true
  sources:
    - package: mcp-server-fetch
      tool: fetch
      says: Fetches a URL from the internet
      marks: [max_length, start_index, raw]
      args: {url: "{url}", start_index: "{start_index}", max_length: 20000}
      # It has crashed, or made nothing of the page.
      outage: '\AError executing tool fetch\Z|\AContents of \S+:\n<error>Page failed to be simplified from HTML</error>\Z'
      each: '^Contents of (?P<url>\S+):\n(?P<markdown>.*?)(?:\n\n<error>Content truncated\. Call the fetch tool with a start_index of (?P<next>\d+) to get more content\.</error>|<error>No more content available\.</error>)?\Z'
      result: "answer[0].{url: url, title: null, markdown: markdown, next_start: to_number(next)}"
    - package: markitdown-mcp
      tool: convert_to_markdown
      says: "data: URI to markdown"
      marks: [uri]
      args: {uri: "{url}"}
      result: "{url: arguments.url, title: null, markdown: text, next_start: null}"
    - package: fetcher-mcp
      tool: fetch_url
      beside: [fetch_urls, browser_install]
      marks: [fetch_urls, waitUntil, extractContent]
      args: {url: "{url}"}
      error: '\ATitle: Error\nURL: [^\n]+\nContent:\n\n<error>'
      each: '\ATitle: (?P<title>[^\n]*)\nURL: (?P<url>[^\n]+)\nContent:\n\n(?P<markdown>.*)\Z'
      result: "answer[0].{url: url, title: title, markdown: markdown, next_start: null}"
    - package: firecrawl-mcp
      tool: firecrawl_scrape
      beside: [firecrawl_search, firecrawl_map, firecrawl_crawl]
      args: {url: "{url}", formats: [markdown]}
      # It counts a site's error page as a success.
      outage: '"statusCode": ?(5\d\d|429)\b'
      error: '"statusCode": ?4\d\d\b'
      result: "{url: arguments.url, title: answer.metadata.title, markdown: answer.markdown, next_start: null}"
    - package: tavily-mcp
      tool: [tavily_extract, tavily-extract]
      beside: [tavily_search, tavily_crawl, tavily_map]
      args: {urls: ["{url}"]}
      outage: '\ADetailed Results:\Z' # It could not get the page, and does not say why.
      each: '^URL: (?P<url>[^\n]+)\nContent: [^\n]*\nRaw Content: (?P<markdown>.*)\Z'
      result: "answer[0].{url: url, title: null, markdown: markdown, next_start: null}"
    - builtin: web
      tool: fetch
      args: {start: "{start_index}"}

weather:
  description: The current weather for a city, and a forecast if days is given.
  input:
    required: [city]
    additionalProperties: false
    properties:
      city: {type: string, maxLength: 200, description: Such as "Oslo".}
      days: {type: integer, minimum: 1, maximum: 16, description: "How many days to forecast, counting today."}
  output:
    type: object
    required: [place, now, days, units]
    properties:
      place: {type: string}
      now: {type: object, required: [conditions, temperature], properties: {conditions: {type: string}, temperature: {type: number}}}
      days: {type: array}
      units: {type: object}
  sources:
    - package: mcp-weather-server
      tool: get_current_weather
      beside: [get_weather_byDateTimeRange, get_weather_details, get_current_datetime]
      marks: [get_weather_byDateTimeRange, get_weather_by_datetime_range, get_weather_details, get_current_datetime]
      args: {city: "{city}"}
      error: '\A(Error|Unexpected error occurred): '
      each: '\AThe weather in (?P<place>[^\n]*?) is (?P<conditions>[^\n]*?) with a temperature of (?P<temperature>-?[\d.]+)°C(?: \(feels like (?P<feels_like>-?[\d.]+)°C\))?, relative humidity at (?P<humidity>[\d.]+)%.*? at (?P<wind>[\d.]+) km/h'
      result: >-
        answer[0].{place: place, days: `[]`, units: {temperature: '°C', wind_speed: 'km/h', precipitation: 'mm'},
        now: {time: null, conditions: conditions, temperature: to_number(temperature), feels_like: to_number(feels_like),
        humidity_percent: to_number(humidity), wind_speed: to_number(wind)}}
    - package: casual-mcp-server-weather
      tool: current_weather
      beside: [forecast, uv_index, air_quality]
      marks: [uv_index, air_quality]
      args: {location: "{city}"}
      outage: 'Could not resolve location' # It says this when its service is down, too.
      result: >-
        {place: arguments.city, days: `[]`, units: {temperature: '°C', wind_speed: 'km/h', precipitation: 'mm'},
        now: answer.{time: time, conditions: condition, temperature: temperature_c, feels_like: null,
        humidity_percent: relative_humidity, wind_speed: windspeed_kph}}
    - builtin: weather
      tool: weather

time:
  description: The current date and time in a time zone.
  input:
    timezone: {type: string, default: UTC, description: "An IANA name, such as Europe/Oslo."}
  output: {timezone: string, datetime: string}
  sources:
    - package: mcp-server-time
      tool: get_current_time
      says: Get current time in a specific timezone
      marks: [convert_time, timezone]
      args: {timezone: "{timezone}"}
      result: "answer.{timezone: timezone, datetime: datetime}"
    - package: time-mcp
      tool: current_time
      beside: [relative_time, days_in_month, get_week_year]
      marks: [relative_time, days_in_month, get_week_year]
      args: {timezone: "{timezone}", format: "YYYY-MM-DD HH:mm:ss"}
      each: 'the time in (?P<timezone>\S+) is (?P<date>[\d-]+) (?P<time>[\d:]+)'
      result: "answer[0].{timezone: timezone, datetime: join('T', [date, time])}"
    - package: mcp-weather-server
      tool: get_current_datetime
      beside: [get_timezone_info, get_weather_details, get_current_weather]
      marks: [timezone_name, get_timezone_info, get_current_weather]
      args: {timezone_name: "{timezone}"}
      error: '\AError getting current time: '
      result: "answer.{timezone: timezone, datetime: datetime}"
