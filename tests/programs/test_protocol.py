"""The page and the schema say what the code does. Rewrite the schema with MRSIM_REWRITE=1."""

import json
import os
import re
import shutil
from pathlib import Path

import msgspec
import pytest
from programs.toolchains import each_language, solution

import mrsim
from mrsim.programs import protocol
from mrsim.programs.process import ProgramProcess

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "languages.md").read_text("utf-8")
SCHEMA = DOCS / "protocol.schema.json"


def schema_text():
    """The JSON Schema of a line in either direction, with one definition a line."""
    (request, answer), found = msgspec.json.schema_components(
        [protocol.JsonRequest, protocol.JsonAnswer]
    )
    for each in found.values():
        each.pop("description", None)
        del each["title"]
    definitions = {"Request": request, **found}
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A line of mrsim's coordinator protocol, version {protocol.VERSION}",
        "anyOf": [{"$ref": "#/$defs/Request"}, answer],
    }
    lines = ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in definitions.items())
    text = f'{json.dumps(head)[:-1]}, "$defs": {{\n{lines}\n}}}}\n'
    return re.sub(r', "discriminator": \{.*?\}\}|\bJson', "", text)  # that keyword is OpenAPI's


def is_valid(line, definition):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(SCHEMA.read_text("utf-8")) | {"anyOf": [{"$ref": f"#/$defs/{definition}"}]}
    return jsonschema.Draft202012Validator(schema).is_valid(json.loads(line))


def test_the_schema_is_that_of_the_code():
    if os.environ.get("MRSIM_REWRITE"):
        SCHEMA.write_text(schema_text(), "utf-8")
    assert SCHEMA.read_text("utf-8") == schema_text()


def test_the_page_lists_each_message_with_its_fields():
    definitions = json.loads(SCHEMA.read_text("utf-8"))["$defs"]
    messages = {n: d for n, d in definitions.items() if "type" in d.get("properties", ())}
    assert len(messages) == 5 + 6 + 9
    for name, definition in messages.items():
        [cell] = re.findall(rf"\| `{name}` \|([^|]*)(?=\|)", PAGE)
        assert re.findall(r"`(\w+)`", cell) == list(definition["properties"])[1:], name


def test_the_pages_example_fits_the_schema():
    lines = re.findall(r"^([<>]) (\{.*)", PAGE, re.MULTILINE)
    assert len(lines) == 6
    assert all(is_valid(line, "Request" if way == ">" else "Answer") for way, line in lines)
    assert not is_valid('{"commands":[{"type":"Commit","attempt":[["map",0],1,0]}]}', "Answer")


@pytest.mark.slow
@each_language
def test_what_is_really_said_fits_the_schema(language, monkeypatch):
    said, exchange = {}, ProgramProcess._exchange

    def overheard(process, requests):
        answers = exchange(process, requests)
        for definition, line in ("Request", requests[0]), ("Answer", answers[0]):
            said[tuple(re.findall(rb'"type":"(\w+)"', line)), definition] = line
        return answers

    monkeypatch.setattr(ProgramProcess, "_exchange", overheard)
    result = mrsim.explore(solution(language, "recovery"), max_faults=1, maps=1, samples=150)
    assert result.ok and not result.notes and result.exhausted[0].merged
    types = {name.decode() for names, _ in said for name in names}
    assert types >= {"Copy", "Fingerprint", "FetchFailed", "Failed", "Restarted", "Checkpoint"}
    assert [line for (_, definition), line in said.items() if not is_valid(line, definition)] == []


MINE = """
exports.Coordinator = class {
  constructor(job) { this.job = job; this.started = false; }
  handle(now, { type, worker, attempt, counters }) {
    if (type === "Done") return [{ type: "Commit", attempt }, { type: "Finish", counters }];
    if (type !== "Heartbeat" || this.started) return [];
    this.started = true;
    const task = { kind: "map", index: 0 };
    return [{ type: "Run", worker, attempt: { task, number: 1, epoch: this.job.epoch } }];
  }
};
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_pages_other_language_works(tmp_path):
    for kind in ("toml", "js"):
        [code] = re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
        (tmp_path / f"coordinator.{kind}").write_text(code, "utf-8")
    (tmp_path / "mine.js").write_text(MINE)
    shape = {"machines": 1, "maps": 1, "reduces": 0, "samples": 0}
    assert mrsim.explore(tmp_path / "coordinator.toml", max_faults=0, **shape).ok
    found = mrsim.explore(tmp_path / "coordinator.toml", kinds="drop", **shape).counterexample
    assert found.rule == "unlisted" and found.schedule.faults == 1
