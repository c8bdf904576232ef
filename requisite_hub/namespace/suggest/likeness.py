"""How alike the jobs of tools on different servers are, going by their names and descriptions."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from requisite_hub._runtime.codec import Json
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.knowledge.words import spaced, terms
from requisite_hub.namespace.search.synonyms import first_words
from requisite_hub.namespace.suggest.opposites import are_opposites, in_other_units

_READS = frozenset({"get", "read", "list"})
_ACTIONS = frozenset(
    {"create", "delete", "update", "search", "write", "send", "run", "stop", "move", "copy", "convert"}
)
_UNTELLING = _READS | _ACTIONS | {"mcp", "tool", "server", "api", "current"}
"""Words that say nothing of a tool's subject. Verbs are compared apart from it."""
_ALSO = dict.fromkeys(("bing", "brave", "duckduckgo", "googl", "searxng", "web"), "web") | {
    "histor": "log",
    "histori": "log",
    "convers": "convert",
}
"""Terms that count as one and the same."""
_END_OF_SUMMARY = re.compile(r"(?<=[a-z)])\.\s|。|\n\s*\n|\n\s*(?:Args|Parameters|Returns):")
_SUMMARY = 300


@dataclass(frozen=True, eq=False)
class ComparedTool:
    server: str
    definition: Json

    @property
    def name(self) -> str:
        name: str = self.definition["name"]
        return name

    @property
    def label(self) -> str:
        return f"{self.server}.{self.name}"

    @property
    def summary(self) -> str:
        """It is the first sentence of the description, which says what the tool does."""
        return _END_OF_SUMMARY.split((self.definition.get("description") or "").strip(), 1)[0][:_SUMMARY]


def concepts(text: str) -> list[str]:
    """Return a text's terms, with each synonym replaced by the first of its kind."""
    same = first_words()
    return [_ALSO.get(term) or same.get(term, term) for term in terms(spaced(text))]


def job_words(tools: Sequence[ComparedTool]) -> list[list[str]]:
    """Return the words of each tool's name, less a first word that most tools of its server begin with."""
    words = [spaced(tool.name).lower().split() or [tool.name] for tool in tools]
    sizes = Counter(tool.server for tool in tools)
    firsts = Counter((tool.server, own[0]) for tool, own in zip(tools, words, strict=True))
    jobs = []
    for tool, own in zip(tools, words, strict=True):
        is_verb = not (_READS | _ACTIONS).isdisjoint(concepts(own[0]))
        shared = firsts[tool.server, own[0]]
        is_brand = not is_verb and len(own) > 1 and shared > 2 and 2 * shared > sizes[tool.server]
        jobs.append(own[1:] if is_brand else own)
    return jobs


class Likeness:
    def __init__(self, tools: Sequence[ComparedTool], meanings: Floats | None) -> None:
        """`meanings` has a unit vector for each tool, if embeddings are installed."""
        self._tools = tools
        jobs = [" ".join(words) for words in job_words(tools)]
        self._jobs = jobs
        self._actions = [_action(concepts(job)) for job in jobs]
        names = [_features(job) for job in jobs]
        summaries = [_features(f"{job} {tool.summary}") for job, tool in zip(jobs, tools, strict=True)]
        by_summary = _cosines(summaries)
        # A name that is a verb alone, such as "search", says nothing of what is searched.
        bare = np.array([not name for name in names])
        by_name = np.where(bare[:, None] | bare, by_summary, _cosines(names))

        # Namesakes are told apart by what their servers are about.
        servers = list(dict.fromkeys(tool.server for tool in tools))
        about: dict[str, list[str]] = {server: [] for server in servers}
        for tool, summary in zip(tools, summaries, strict=True):
            about[tool.server] += {
                *summary,
                *concepts(" ".join(tool.definition["inputSchema"].get("properties") or ())),
            }
        rows = np.array([servers.index(tool.server) for tool in tools])
        by_server = _cosines(list(about.values()))[np.ix_(rows, rows)]

        self._scores = 0.3 * by_name + 0.45 * by_summary + 0.25 * np.minimum(2 * by_server, 1)
        openings = np.array([job.partition(" ")[0] for job in jobs])
        self._scores += 0.08 * ((bare[:, None] ^ bare) & (openings[:, None] == openings))  # fetch and fetch_page
        if meanings is not None:
            self._scores += 0.4 * (np.clip(meanings @ meanings.T, 0.45, 1) - 0.6)
        # Search engines stand in for one another, however little their descriptions have in common.
        engines = np.array([set(concepts(job)) == {"web", "search"} for job in jobs])
        self._scores[engines[:, None] & engines] = 0.7
        self._scores[rows[:, None] == rows] = 0

    def pairs(self, lowest: float) -> Iterator[tuple[float, ComparedTool, ComparedTool]]:
        for first, second in zip(*np.nonzero(np.triu(self._scores) >= lowest), strict=True):
            if not self._differ(first, second):
                yield float(self._scores[first, second]), self._tools[first], self._tools[second]

    def _differ(self, first: int, second: int) -> bool:
        """Say whether the few words that two tools do not share make them different jobs."""
        if len({self._actions[first], self._actions[second]} - {None}) > 1:
            return True
        if are_opposites(self._jobs[first], self._jobs[second]):
            return True
        if in_other_units(self._tools[first].summary, self._tools[second].summary):
            return True
        ours, theirs = (set(concepts(self._jobs[tool])) for tool in (first, second))
        only_ours = ours - theirs - _READS
        only_theirs = theirs - ours - _READS
        if not (ours & theirs - _UNTELLING and only_ours and only_theirs):
            return False
        # As in archive_card and pin_card: each has a word of its own, which the other's summary does not use.
        our_summary, their_summary = (concepts(self._tools[tool].summary) for tool in (first, second))
        return only_ours.isdisjoint(their_summary) and only_theirs.isdisjoint(our_summary)


def _features(text: str) -> list[str]:
    """Return each term and its concept, so that a synonym counts for half of the same word."""
    pairs = zip(terms(spaced(text)), concepts(text), strict=True)
    kept = [(term, concept) for term, concept in pairs if concept not in _UNTELLING]
    return [feature for term, concept in kept for feature in (concept if term in _ALSO else f"={term}", concept)]


def _action(name: list[str]) -> str | None:
    """Return what a tool does to its subject. Creating an issue and deleting one share nearly all other words."""
    for word in name:
        if word in _ACTIONS:
            return word
        if word in _READS:
            return "read"
    return None


def _cosines(texts: Sequence[Sequence[str]]) -> Floats:
    """Compare every text with every other, rare words counting most."""
    counts = [Counter(text) for text in texts]
    spread = Counter(word for count in counts for word in count)
    columns = {word: column for column, word in enumerate(word for word, seen in spread.items() if seen > 1)}
    vectors = np.zeros((len(texts), len(columns)), np.float32)
    for row, count in enumerate(counts):
        # The constant keeps a word that two of only three tools share from counting for nothing.
        weights = {
            word: (1 + math.log(seen)) * math.log(1 + (len(texts) + 50) / spread[word]) for word, seen in count.items()
        }
        length = math.hypot(*weights.values())
        for word, weight in weights.items():
            if word in columns:
                vectors[row, columns[word]] = weight / length
    return vectors @ vectors.T
