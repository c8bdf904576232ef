"""Images, PDFs, audio and text files that go to a model with a message."""

import base64
import mimetypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError

PDF = "application/pdf"
IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
"""Those that every provider with images takes."""
_URLS = ("data:", "http://", "https://")
_TEXT_SUFFIXES = (
    ".txt .md .rst .tex .log .csv .tsv .json .jsonl .yaml .yml .toml .ini .xml .svg .html .css .diff .patch .sql .sh "
    ".ps1 .py .ipynb .js .mjs .jsx .ts .tsx .vue .c .h .cpp .hpp .cs .go .rs .java .kt .swift .rb .php .lua .r .tf"
)
# The system's table differs between machines, and Windows calls a CSV file a spreadsheet.
_BY_SUFFIX = {
    ".pdf": PDF,
    ".wav": "audio/wav",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/m4a",
    ".ogg": "audio/ogg",
    ".flac": "audio/flac",
    ".webp": "image/webp",
    **dict.fromkeys(_TEXT_SUFFIXES.split(), "text/plain"),
}
_OTHER_SPELLINGS = {
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/mp3": "audio/mpeg",
    "audio/x-m4a": "audio/m4a",
    "audio/x-flac": "audio/flac",
    "audio/x-aiff": "audio/aiff",
}
_TEXT_TYPES = frozenset({"application/json", "application/xml", "application/yaml", "image/svg+xml"})
_BY_START = {"iVBOR": "image/png", "R0lGO": "image/gif", "UklGR": "image/webp", "/9j/": "image/jpeg"}
"""How each kind of image begins, in base64."""


@dataclass(frozen=True)
class Image:
    """An image: either base64 `data` with its `media_type`, as MCP has it, or a `url` that the provider fetches."""

    media_type: str = ""
    data: str = ""
    url: str = ""

    def __post_init__(self) -> None:
        # Saved pictures and servers often have the wrong type, and Claude refuses one that is not what it is called.
        for start, media_type in _BY_START.items():
            if self.data.startswith(start):
                object.__setattr__(self, "media_type", media_type)

    @classmethod
    def of(cls, source: "Image | str | PathLike[str]") -> "Image":
        """Makes an image from an http(s) URL, a data URL or a file's path."""
        if isinstance(source, Image):
            return source
        if isinstance(source, str) and source.startswith(_URLS):
            return cls.of_url(source)
        media_type = _type_of(str(source))
        if not media_type.startswith("image/"):
            raise ConfigError(
                f"{source}: this is not named like an image. Give a .png, .jpg, .gif or .webp file, "
                "or pass it in files=."
            )
        return cls(media_type, _read(source))

    @classmethod
    def of_url(cls, url: str) -> "Image":
        """Makes an image without ever reading a file, so it is safe for URLs that others supply."""
        head, found, data = url.partition(";base64,")
        if found and head.startswith("data:"):
            return cls(head.removeprefix("data:"), data)
        return cls(url=url)

    def as_url(self) -> str:
        """Returns its address, or else a data URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class File:
    """A PDF, audio, an image or a text file: either base64 `data`, or a `url` that the provider fetches."""

    media_type: str
    data: str = field(default="", repr=False)
    url: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        media_type = self.media_type.partition(";")[0].strip().lower()
        object.__setattr__(self, "media_type", _OTHER_SPELLINGS.get(media_type, media_type))

    @classmethod
    def of(cls, source: "FileSource") -> "File":
        """Makes a file from a path, an http(s) URL, a data URL, or what `to_json` wrote."""
        if isinstance(source, File):
            file = source
        elif isinstance(source, Mapping):
            file = cls(**source)
        elif isinstance(source, Image):
            file = cls(source.media_type or "image/*", source.data, source.url)
        elif isinstance(source, str) and source.startswith(_URLS):
            file = cls.of_url(source)
        elif isinstance(source, str | PathLike):
            file = cls(_type_of(str(source)), _read(source), name=Path(source).name)
        else:
            raise ConfigError(f"{source!r:.40} is no file. Give a path, a URL, or File.of_bytes(data, media_type).")
        if file.kind is None or (file.kind == "text" and file.url):
            raise ConfigError(
                f"{file.name or file.url or file.media_type}: models do not take this kind of file. Give a PDF, an "
                "image, audio or a text file on disk. Where its name does not show its type, give "
                "File.of_bytes(data, 'text/plain') or File('application/pdf', url=...)."
            )
        return file

    @classmethod
    def of_url(cls, url: str, name: str = "") -> "File":
        """Makes a file without ever reading one from disk, so it is safe for URLs that others supply."""
        image = Image.of_url(url)
        return cls(image.media_type or _type_of(urlsplit(url).path), image.data, image.url, name)

    @classmethod
    def of_bytes(cls, data: bytes, media_type: str, name: str = "") -> "File":
        """Makes a file from its content, such as an upload."""
        return cls(media_type, base64.b64encode(data).decode(), name=name)

    @classmethod
    def each(cls, sources: "Files") -> "list[File]":
        """Makes a file of each source, or of a lone one."""
        if isinstance(sources, list | tuple):
            return [cls.of(source) for source in sources]
        return [cls.of(sources)]  # type: ignore[arg-type]

    @property
    def kind(self) -> str | None:
        """Returns `pdf`, `audio`, `image` or `text`, or None for a type that no model takes."""
        if self.media_type == PDF:
            return "pdf"
        if self.media_type in _TEXT_TYPES:
            return "text"
        family = self.media_type.partition("/")[0]
        return family if family in ("audio", "image", "text") else None

    @property
    def filename(self) -> str:
        """Returns a name for hosts that need one, and tell a PDF by its ending."""
        name = self.name or "file"
        return f"{name}.pdf" if self.kind == "pdf" and not name.lower().endswith(".pdf") else name

    def as_url(self) -> str:
        """Returns its address, or else a data URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"

    def as_text(self) -> str:
        """Returns a text file as it stands in a prompt."""
        try:
            text = base64.b64decode(self.data).decode("utf-8-sig")
        except ValueError as error:
            raise ConfigError(f"{self.name or 'A text file'} is not in UTF-8. Save it as UTF-8.") from error
        if "\0" in text:
            raise ConfigError(f"{self.name or 'A text file'} is binary or in UTF-16. Save it as UTF-8.")
        return f"[file {self.name}]\n{text}\n[end of file]"

    def to_json(self) -> Json:
        """Returns its fields, without those that are empty."""
        return {key: value for key, value in vars(self).items() if value}


Images = Image | str | PathLike[str] | Sequence[Image | str | PathLike[str]]
FileSource = File | Image | str | PathLike[str] | Mapping[str, Any]
Files = FileSource | Sequence[FileSource]


def _type_of(name: str) -> str:
    return _BY_SUFFIX.get(Path(name).suffix.lower()) or mimetypes.guess_type(name)[0] or ""


def _read(path: str | PathLike[str]) -> str:
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give a file's path or URL.") from error
    if not content:
        raise ConfigError(f"{path} is empty.")
    return base64.b64encode(content).decode()
