"""PDFs, audio and text files, from the user and from a tool."""

import base64
import json

import pytest

from requisite_hub import AI, Agent, ConfigError, File, Message
from requisite_hub.core.results import Result
from requisite_hub.models.errors import ModelError, UnsupportedOption
from requisite_hub.testing import ScriptedModel
from tests.support.model_rules import walk
from tests.support.model_servers import Failure, Reply

PDF = base64.b64encode(b"%PDF-1.4 an invoice").decode()
WAV = base64.b64encode(b"RIFF a voice").decode()
URL = f"data:application/pdf;base64,{PDF}"
PARTS = {
    "anthropic:m": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
    "openai:m": {"type": "input_file", "file_data": URL, "filename": "Invoice.PDF"},
    "openai-chat:m": {"type": "file", "file": {"file_data": URL, "filename": "Invoice.PDF"}},
    "mistral:m": {"type": "document_url", "document_url": URL},
    "requesty:openai-responses/m": {"type": "input_file", "file_data": URL, "filename": "Invoice.PDF"},
    "gemini:m": {"type": "document", "mime_type": "application/pdf", "data": PDF},
}


def fetch() -> Result:
    invoice = {"uri": "file:///Invoice.PDF", "mimeType": "application/pdf", "blob": PDF}
    voice = {"type": "audio", "mimeType": "audio/x-wav", "data": WAV}
    return Result({"content": [{"type": "resource", "resource": invoice}, voice]})


@pytest.mark.parametrize("name", PARTS)
def test_a_pdf_reaches_the_model_from_the_user_and_from_a_tool(preset, host, tmp_path, name):
    (tmp_path / "Invoice.PDF").write_bytes(base64.b64decode(PDF))
    preset(name).chat("Read it", files="Invoice.PDF")
    assert PARTS[name] in list(walk(host.last))
    host.will(Reply(calls=[("fetch", {})]), "Read")
    assert Agent("a", model=preset(name).model, tools=[fetch]).run("Go").content == "Read"
    assert PARTS[name] in list(walk(host.last))
    sent = json.dumps(host.last)
    assert (WAV in sent) != ("Left out here: audio" in sent)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("gemini:m", {"type": "audio", "mime_type": "audio/mpeg", "data": WAV}),
        ("openai-chat:gpt-audio", {"type": "input_audio", "input_audio": {"format": "mp3", "data": WAV}}),
    ],
)
def test_audio_reaches_a_model_that_hears(preset, host, tmp_path, name, part):
    (tmp_path / "voice.mp3").write_bytes(base64.b64decode(WAV))
    preset(name).chat("Listen", files=[tmp_path / "voice.mp3"])
    assert part in list(walk(host.last))


@pytest.mark.parametrize(
    ("name", "file", "said"),
    [
        ("anthropic:m", File("audio/wav", WAV), "cannot take audio"),
        ("requesty:openai/m", URL, "cannot take a PDF"),
        ("cerebras:m", "https://files.example/a.png", "an image by its URL"),
        ("groq:m", URL, "cannot take a PDF"),
        ("openai-chat:m", "https://files.example/a.pdf?signed=1", "a PDF by its URL"),
    ],
)
def test_a_file_that_a_model_cannot_take_is_refused_until_it_is_answered(preset, host, name, file, said):
    asked = Message.user("Look", files=file)
    with pytest.raises(UnsupportedOption, match=said):
        preset(name).chat([asked, Message.user("Well?")])
    assert AI([preset(name).model, preset("gemini:m").model]).chat_response([asked]).model == "gemini:m"
    preset(name).chat([asked, Message.assistant("Seen"), Message.user("Thanks")])
    assert "Left out here" in json.dumps(host.last)


def test_a_tools_file_that_is_refused_does_not_end_the_conversation(ai, host):
    broken = Failure(400, {"error": {"message": "The PDF specified was not valid."}})
    host.will(Reply(calls=[("fetch", {})]), broken, "Sorry", broken)
    assert Agent("a", model=ai.model, tools=[fetch]).run("Go").content == "Sorry"
    assert "Left out here: a PDF" in json.dumps(host.last)
    with pytest.raises(ModelError, match="was not valid"):
        ai.chat("Read it", files=URL)


def test_files_survive_json_and_come_in_openais_shape():
    message = Message.user("Look", files=[File.of_url(URL, "a.pdf"), File("audio/wav", WAV)])
    assert Message.from_json(json.loads(json.dumps(message.to_json()))) == message
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "file", "file": {"file_data": URL, "filename": "a.pdf"}},
        {"type": "input_audio", "input_audio": {"data": WAV, "format": "wav"}},
    ]
    model = ScriptedModel("Seen")
    AI(model).chat([{"role": "user", "content": parts}, message.to_json()])
    assert list(model.requests[0].messages) == [message, message]


def test_a_text_file_joins_the_prompt_and_an_image_the_images(tmp_path):
    (tmp_path / "rows.csv").write_text("by,sum\nTromsø,3", "utf-8-sig")
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")
    message = Message.user("Add up", files=["rows.csv", "dot.png"])
    assert "\nby,sum\nTromsø,3\n" in message.content
    assert ([image.media_type for image in message.images], message.files) == (["image/png"], ())


@pytest.mark.parametrize("name", ["a.sh", "a.sql", "a.ts", "a.rs", "a.js", "a.svg", "a.jsonl"])
def test_source_code_is_text_on_every_machine(tmp_path, name):
    (tmp_path / name).write_text("the source")
    message = Message.user("Read", files=[name, File.of_bytes(b"[1, 2]", "application/json")])
    assert ("\nthe source\n" in message.content, "\n[1, 2]\n" in message.content, message.images) == (True, True, ())


def test_an_image_goes_as_what_it_is_whatever_it_is_called(preset, host, tmp_path):
    jpeg = b"\xff\xd8\xff\xe0\0\x10JFIF"
    (tmp_path / "photo.png").write_bytes(jpeg)

    def shoot() -> Result:
        return Result(
            {"content": [{"type": "image", "mimeType": "image/png", "data": base64.b64encode(jpeg).decode()}]}
        )

    host.will(Reply(calls=[("shoot", {})]), "Seen")
    Agent("a", model=preset("anthropic:m").model, tools=[shoot]).run("Go", images="photo.png", files="photo.png")
    assert [part["media_type"] for part in walk(host.last) if "media_type" in part] == ["image/jpeg"] * 3


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.pdf", b"", "is empty"),
        ("a.docx", b"PK", "do not take this kind"),
        ("a.txt", "Tromsø".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "Oslo".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.txt", "Tromsø".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_says_what_to_do(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=said):
        Message.user("Read", files=[name])
